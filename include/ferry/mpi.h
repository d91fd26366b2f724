/* Makes a world of the ranks of an MPI communicator. docs/launching.md is the guide.
 *
 *   ferry_world_options options = {sizeof options};
 *   ferry_mpi_options(MPI_COMM_WORLD, &options);
 *   options.device = FERRY_DEVICE_BY_RANK;
 *   ferry_world_create(&options, &world);
 *
 * All of it is compiled with your program, against your MPI. */
#ifndef FERRY_MPI_H_
#define FERRY_MPI_H_

#include <ferry/ferry.h>
#include <mpi.h>

/* Implementations of one family share an ABI. */
#if defined(OPEN_MPI)
#define FERRY_MPI_FAMILY "Open MPI"
#elif defined(MPICH)
#define FERRY_MPI_FAMILY "MPICH"
#else
#define FERRY_MPI_FAMILY "another MPI"
#endif

/* A ferry_all_gather_fn, whose context is a communicator's Fortran handle. */
static inline int ferry_mpi_all_gather(void* context, const void* mine, void* all, size_t bytes) {
  return MPI_Allgather(mine, (int)bytes, MPI_BYTE, all, (int)bytes, MPI_BYTE,
                       MPI_Comm_f2c((MPI_Fint)(intptr_t)context));
}

/* Sets the rank, the number of ranks and how they meet, and leaves the other options as they are.
 * `comm` must last until ferry_world_create() has returned. Returns MPI_SUCCESS or an MPI error
 * code: MPI_ERR_COMM for a null communicator or an intercommunicator. */
static inline int ferry_mpi_options(MPI_Comm comm, ferry_world_options* options) {
  int inter = 0, rank = 0, ranks = 0;
  int status = comm == MPI_COMM_NULL ? MPI_ERR_COMM : MPI_Comm_test_inter(comm, &inter);
  if (status == MPI_SUCCESS) status = inter != 0 ? MPI_ERR_COMM : MPI_Comm_rank(comm, &rank);
  if (status == MPI_SUCCESS) status = MPI_Comm_size(comm, &ranks);
  if (status != MPI_SUCCESS) return status;
  options->rank = rank;
  options->ranks = ranks;
  options->mpi_family = FERRY_MPI_FAMILY;
  options->mpi_comm = MPI_Comm_c2f(comm);
  options->all_gather = ferry_mpi_all_gather;
  options->all_gather_context = (void*)(intptr_t)options->mpi_comm;
  options->rendezvous = NULL; /* NOLINT(modernize-use-nullptr): this is C too */
  return MPI_SUCCESS;
}

#endif /* FERRY_MPI_H_ */
