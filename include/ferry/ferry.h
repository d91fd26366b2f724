/* Ferry: copy-engine communication overlapped with GEMM. docs/c-api.md is the guide.
 *
 * A function that can fail returns a status, and ferry_last_error() then names the cause.
 * A struct starts with its own size, and zero is the default of every other field:
 *
 *   ferry_world_options options = {sizeof options};
 *
 * Fields that the library is too old to know must be zero going in, and are zero coming out.
 *
 * A collective function is called by every rank, in the same order. A function that takes a stream
 * only enqueues work on it, allocates no device memory and may be captured in a graph. Enqueued
 * work reports its faults through ferry_world_check() and ferry_synchronize(). The outputs of a
 * GEMM or a collective that meets a fault, and of all later ones, get every bit set, which is NaN;
 * in FERRY_E4M3FNUZ they get that type's NaN.
 *
 * A refused call enqueues nothing. If it was collective, repeat it or call ferry_skip(): otherwise
 * the peers' call may pair up with this rank's next one. Two threads that make collective calls of
 * one world at once are a fault. A forked child cannot use its parent's worlds. */
#ifndef FERRY_FERRY_H_
#define FERRY_FERRY_H_

#include <stddef.h>
#include <stdint.h>

#define FERRY_API __attribute__((visibility("default")))

#define FERRY_MAX_RANKS 64
#define FERRY_MAX_DIMENSION (1 << 30) /* of M, N and K */
#define FERRY_MAX_SIGNALS 16384       /* alive at once, in one world */
#define FERRY_MAX_PAIRS 4             /* of a B and a C, in one AG-GEMM */

#ifdef __cplusplus
extern "C" {
#endif

/* ---- Errors ---- */

typedef enum ferry_status {
  FERRY_OK = 0,
  FERRY_ERROR_INVALID_ARGUMENT = 1,
  FERRY_ERROR_UNSUPPORTED = 2,   /* not on this machine, back end or version */
  FERRY_ERROR_OUT_OF_MEMORY = 3, /* the heap or the workspace is too small, too */
  FERRY_ERROR_SYSTEM = 4,        /* the driver or the operating system failed */
  FERRY_ERROR_TIMEOUT = 5,
  FERRY_ERROR_MISMATCH = 6, /* the ranks disagree on a collective call */
  FERRY_ERROR_ABORTED = 7,
  FERRY_ERROR_INTERNAL = 8
} ferry_status;

/* The message of this thread's latest failed call. It lasts until the next one fails. */
FERRY_API const char* ferry_last_error(void);

/* "major.minor.patch" */
FERRY_API const char* ferry_version(void);

/* ---- World ---- */

/* One rank's handle on the group of ranks. */
typedef struct ferry_world ferry_world;

/* A cudaStream_t or hipStream_t. The host back end ignores it: its calls return when done. */
typedef void* ferry_stream;

/* Gathers `bytes` from every rank into `all`, in rank order. Returns 0 on success.
 * Ferry cannot interrupt it, so its wait for a rank that never comes needs a deadline of yours. */
typedef int (*ferry_all_gather_fn)(void* context, const void* mine, void* all, size_t bytes);

/* As ferry_world_options.device: the rank's place on its node, modulo the visible devices. */
#define FERRY_DEVICE_BY_RANK (-1)

typedef struct ferry_world_options {
  size_t size;
  int32_t rank;
  int32_t ranks;
  const char* backend; /* "rocm", "cuda" or "host"; by default the first that works here */
  int32_t device;      /* the CUDA or HIP ordinal */
  uint32_t timeout_ms; /* for each wait; 60 s by default */

  /* How more than one rank meet; give one of the two. `all_gather` is called only during
   * ferry_world_create(). `rendezvous` is a name that the ranks share and no other job of this
   * user on this machine has. */
  ferry_all_gather_fn all_gather;
  void* all_gather_context;
  const char* rendezvous;

  /* Reserved at creation, and equal on every rank. */
  size_t device_heap_bytes;
  size_t host_heap_bytes;
  size_t workspace_bytes; /* the most that any call needs, as ferry_gemm_workspace() tells */

  /* "name=value,..." for one back end or for testing; docs/c-api.md lists them. */
  const char* settings;

  /* Non-zero: this is the only rank that runs, and nobody is met. The others are heaps in pinned
   * host memory that answer every handshake at once. Fill them through ferry_peer_pointer(). */
  int32_t passive_peers;

  /* Non-zero: also create queues that kernels feed, for FERRY_ISSUER_KERNEL and for the puts of
   * <ferry/device.hpp>. They take engine slots on AMD GPUs, and a proxy thread on NVIDIA's. */
  int32_t kernel_queues;

  /* A communicator of these ranks, which a world needs to span nodes. ferry_mpi_options() of
   * <ferry/mpi.h> sets both. Ferry duplicates it, and uses it only between nodes. */
  const char* mpi_family; /* NULL if there is none */
  int64_t mpi_comm;       /* its Fortran handle */

  /* The path of a table that `ferry tune` wrote, read once, here. By default it is the one that
   * FERRY_TUNING_TABLE names, if any; "" is none. All ranks must find the same entries. */
  const char* tuning_table;
} ferry_world_options;

typedef struct ferry_world_info {
  size_t size;
  int32_t rank;
  int32_t ranks;
  const char* backend;
  const char* device_name;
  int32_t device;
  int32_t visible_devices;
  int32_t ranks_on_device; /* this one included */
  int32_t compute_units;
  ferry_stream stream; /* the world's own, for callers that have none */
  int32_t node;        /* nodes are numbered in the order of their lowest ranks */
  int32_t nodes;
  /* What this rank has sent to other nodes so far. After a barrier has finished, they count all
   * the calls before it. */
  uint64_t network_bytes;
  uint64_t network_chunks;
  const char* architecture; /* such as "sm_90", "gfx942" or "host" */
  const int32_t* tiles;     /* tile_m and tile_n of each GEMM kernel in turn, then 0 */
  /* NULL if the ranks of a node reach each other's device memory. Otherwise it says why not, and
   * their data goes through pinned host memory. Of a peer's heap, only the host part is in reach.
   */
  const char* no_peer_access;
} ferry_world_info;

/* Sets the rank, the number of ranks, the device and the rendezvous as a launcher, such as
 * torchrun, mpirun or srun, started this process; without one, as in a batch script or an
 * interactive shell, for a world of one rank. A `rendezvous` that is already set names one world
 * within the job. A job whose launcher does not give its size is refused, as is one that spans
 * nodes; see <ferry/mpi.h>.
 * `launcher`, if not NULL, receives the launcher's name, or NULL. The strings are never freed. */
FERRY_API ferry_status ferry_launcher_options(ferry_world_options* options, const char** launcher);

/* Collective. */
FERRY_API ferry_status ferry_world_create(const ferry_world_options* options, ferry_world** world);

/* Waits for this rank's whole device, so not during a graph capture, then frees the world with its
 * heap, signals and queues. It does not wait for other ranks to call it. Accepts NULL. */
FERRY_API void ferry_world_destroy(ferry_world* world);

/* For a rank that has finished but still uses its heap. It waits as ferry_world_destroy() does, and
 * the peers on its node then take the world as destroyed. Later calls that communicate are refused,
 * and its graphs must not be replayed. */
FERRY_API ferry_status ferry_world_leave(ferry_world* world);

/* The strings and the tiles last as long as the world. */
FERRY_API ferry_status ferry_world_get_info(const ferry_world* world, ferry_world_info* info);

/* Holds for this rank from now on, in captured graphs too. Time for which the process is suspended
 * does not count. */
FERRY_API ferry_status ferry_world_set_timeout(ferry_world* world, uint32_t timeout_ms);

/* Returns the world's first fault, or FERRY_OK. It never blocks, and any thread may call it.
 * A result is good only if this returns FERRY_OK after the stream has finished it.
 * After a fault the world can only be destroyed. */
FERRY_API ferry_status ferry_world_check(ferry_world* world);

/* Makes every wait on every rank end soon, with FERRY_ERROR_ABORTED. Any thread may call it, and so
 * may a signal handler. On a GPU it takes some 50 ms, after which replays fail too. */
FERRY_API ferry_status ferry_world_abort(ferry_world* world);

/* Blocks until the stream is idle, then does ferry_world_check(). */
FERRY_API ferry_status ferry_synchronize(ferry_world* world, ferry_stream stream);

/* Collective. Work after it on any rank's stream follows the work before it on every rank's. */
FERRY_API ferry_status ferry_barrier(ferry_world* world, ferry_stream stream);

/* Gives up a collective call that was refused. It waits for nobody. Ranks that have not skipped
 * equally often get FERRY_ERROR_MISMATCH from their next call, or replay. */
FERRY_API ferry_status ferry_skip(ferry_world* world, ferry_stream stream);

/* Collective, with equal arguments; it blocks until every rank has called, but waits for no work on
 * the device. Later calls have a workspace of at least `bytes`. Earlier calls and graphs keep the
 * old one, which is freed with the world. Not across nodes. */
FERRY_API ferry_status ferry_grow_workspace(ferry_world* world, size_t bytes);

/* Ends the call that ferry_collective_begin() or ferry_triggered_begin() opened, on the same
 * stream and in the same graph capture, if any. Call it as soon as your own kernels are enqueued,
 * and before waiting for them. Until then the world takes no other collective call. */
FERRY_API ferry_status ferry_finish(ferry_world* world, ferry_stream stream);

/* ---- Symmetric heap ---- */

typedef enum ferry_memory { FERRY_MEMORY_DEVICE = 0, FERRY_MEMORY_HOST = 1 } ferry_memory;

/* Collective, with equal arguments; it blocks until every rank has called. The block is aligned
 * to 256 bytes, and lies at the same offset in every rank's heap. */
FERRY_API ferry_status ferry_alloc(ferry_world* world, ferry_memory memory, size_t bytes,
                                   void** pointer);

/* Every rank frees the same blocks, once no work uses them. Accepts NULL. */
FERRY_API ferry_status ferry_free(ferry_world* world, void* pointer);

/* The address at which this rank reaches `peer`'s counterpart of `pointer`, on its node. */
FERRY_API ferry_status ferry_peer_pointer(ferry_world* world, const void* pointer, int32_t peer,
                                          void** peer_pointer);

/* A local copy between any host or device memory, in stream order, for vendor-neutral programs.
 * The two sides are the same bytes, or share none. */
FERRY_API ferry_status ferry_copy(ferry_world* world, void* to, const void* from, size_t bytes,
                                  ferry_stream stream);

/* ---- Signals and queues ---- */

/* A symmetric array of 32-bit words, each beside its reader. */
typedef struct ferry_signals ferry_signals;

/* An ordered stream of commands to the copy engine that serves one peer. */
typedef struct ferry_queue ferry_queue;

typedef enum ferry_carrier {
  FERRY_CARRIER_NONE = 0, /* nothing crosses between ranks */
  FERRY_CARRIER_ENGINE = 1,
  FERRY_CARRIER_CU = 2 /* compute units */
} ferry_carrier;

typedef struct ferry_queue_info {
  size_t size;
  int32_t peer;
  int32_t carrier;         /* ferry_carrier: what a test of the route to the peer's device showed */
  const char* description; /* the kind of queue, its engine, and any fallback with its cause */
} ferry_queue_info;

/* `height` rows of `width` bytes. The peer's side is named by this rank's own pointer into the
 * same heap block; the local side is any memory that the device can reach. The two sides are the
 * same bytes, or share none. */
typedef struct ferry_transfer {
  size_t size;
  void* to;
  const void* from;
  size_t width;      /* 0 sends the signal alone */
  size_t height;     /* 0 is one row if no pitch is given, and else none */
  size_t to_pitch;   /* `width` by default */
  size_t from_pitch; /* `width` by default */

  /* If given, word `signal_index` at the receiver is set to `signal_value` once this transfer
   * and all earlier ones of its queue have landed. */
  ferry_signals* signals;
  int32_t signal_index;
  uint32_t signal_value;
} ferry_transfer;

/* Collective. Every word is zero on every rank before any rank returns. */
FERRY_API ferry_status ferry_signals_create(ferry_world* world, int32_t count,
                                            ferry_signals** signals);
FERRY_API void ferry_signals_destroy(ferry_signals* signals);

/* Holds the stream until this rank's word has reached `value`: until the 32-bit difference
 * word - value is not negative, so that counters may wrap. `peer` is the sender: a timeout names
 * it, and the wait fails soon after it has gone. A graph freezes `value`, so between two replays a
 * put must set the word to 0. A replay that would pass on the signal of an earlier one is a fault.
 */
FERRY_API ferry_status ferry_wait(ferry_signals* signals, int32_t index, uint32_t value,
                                  int32_t peer, ferry_stream stream);

/* `peer` is any rank of this node, this one included. */
FERRY_API ferry_status ferry_queue_create(ferry_world* world, int32_t peer, ferry_queue** queue);
FERRY_API void ferry_queue_destroy(ferry_queue* queue);
FERRY_API ferry_status ferry_queue_get_info(const ferry_queue* queue, ferry_queue_info* info);

/* Each starts after the work already on `stream`, and runs beside the work that follows.
 * Transfers may overlap each other unless a signal stands between them. */
FERRY_API ferry_status ferry_put(ferry_queue* queue, const ferry_transfer* transfer,
                                 ferry_stream stream);
FERRY_API ferry_status ferry_get(ferry_queue* queue, const ferry_transfer* transfer,
                                 ferry_stream stream);

/* Holds the stream until all that was given to the queue has landed. A graph capture that uses a
 * queue needs this before it ends. */
FERRY_API ferry_status ferry_quiet(ferry_queue* queue, ferry_stream stream);

/* ---- Plans ---- */

typedef enum ferry_dtype {
  FERRY_BF16 = 0,
  FERRY_F16 = 1,
  FERRY_F32 = 2,  /* for collectives */
  FERRY_BYTE = 3, /* for collectives that do not sum */
  /* FP8, for A, B and the result of a norm. The first two give the same bits different values. */
  FERRY_E4M3FN = 4,   /* up to 448 */
  FERRY_E4M3FNUZ = 5, /* up to 240; its one NaN is 0x80 */
  FERRY_E5M2 = 6      /* up to 57344 */
} ferry_dtype;

/* What carries a chunk. */
typedef enum ferry_mover {
  FERRY_MOVER_AUTO = 0,
  FERRY_MOVER_ENGINE = 1, /* a copy engine */
  FERRY_MOVER_CU = 2,     /* workgroups; beside a GEMM, some of its own launch */
  FERRY_MOVER_LOAD = 3    /* the GEMM itself, which reads A from the peers or writes C to them */
} ferry_mover;

/* Who gives an engine its commands. */
typedef enum ferry_issuer {
  FERRY_ISSUER_AUTO = 0,
  FERRY_ISSUER_HOST = 1,  /* in advance; those that send C wait until the GEMM triggers them */
  FERRY_ISSUER_KERNEL = 2 /* needs ferry_world_options.kernel_queues */
} ferry_issuer;

/* How an all-reduce is done. Every form gives the same bits. */
typedef enum ferry_form {
  FERRY_FORM_AUTO = 0,
  FERRY_FORM_ONE_STAGE = 1, /* every rank sums everything */
  FERRY_FORM_TWO_STAGE = 2, /* each rank sums its part, and the parts are gathered */
  FERRY_FORM_WRITE = 3,     /* two stages in which compute units only write to peers */
  FERRY_FORM_ENGINE = 4     /* two stages in which engines scatter and gather */
} ferry_form;

typedef enum ferry_direction {
  FERRY_DIRECTION_AUTO = 0,
  FERRY_DIRECTION_PUSH = 1, /* the owner sends */
  FERRY_DIRECTION_PULL = 2  /* the reader fetches */
} ferry_direction;

typedef enum ferry_route {
  FERRY_ROUTE_AUTO = 0,
  FERRY_ROUTE_DIRECT = 1,
  FERRY_ROUTE_RING = 2 /* each rank forwards to its neighbour; pushed only */
} ferry_route;

/* All but the first exist to measure what overlap gains. */
typedef enum ferry_phases {
  FERRY_PHASES_OVERLAPPED = 0,
  FERRY_PHASES_SERIAL = 1,        /* the transfer and the GEMM, one after the other */
  FERRY_PHASES_TRANSFER_ONLY = 2, /* no GEMM runs */
  FERRY_PHASES_GEMM_ONLY = 3      /* nothing moves; A is what the last call gathered */
} ferry_phases;

/* Whose GEMM multiplies. */
typedef enum ferry_multiplier {
  FERRY_MULTIPLIER_AUTO = 0,
  FERRY_MULTIPLIER_FERRY = 1, /* one kernel, whose tiles wait for their chunks */
  FERRY_MULTIPLIER_VENDOR = 2 /* cuBLAS, hipBLASLt or rocBLAS; or OpenBLAS, with "vendor_gemm=1" */
} ferry_multiplier;

/* Overrides of the planner's choices, equal on every rank. A call that sets any but `phases` and
 * `trace` takes nothing from the tuning table. */
typedef struct ferry_tuning {
  size_t size;
  int32_t direction; /* ferry_direction */
  int32_t route;     /* ferry_route */
  int32_t phases;    /* ferry_phases */
  int32_t k_slices;  /* pieces along K of the rows that arrive last */
  int64_t chunk_bytes;
  int32_t tile_m; /* with tile_n, picks one of the back end's kernels */
  int32_t tile_n;
  int32_t group_m;     /* rows of tiles walked together */
  int32_t trace;       /* non-zero: keep a timeline for ferry_trace_read() */
  int32_t mover;       /* ferry_mover */
  int32_t issuer;      /* ferry_issuer */
  int32_t form;        /* ferry_form */
  int32_t mover_units; /* the workgroups that copy, with FERRY_MOVER_CU */
  int32_t gemm;        /* ferry_multiplier */
  int32_t queues;      /* that a fused GEMM spreads its peers over; at most the world's */
} ferry_tuning;

/* Where a plan's choices come from. The cost model makes those that are left open. */
typedef enum ferry_origin {
  FERRY_ORIGIN_MODEL = 0,
  FERRY_ORIGIN_CALLER = 1, /* its ferry_tuning */
  FERRY_ORIGIN_EXACT = 2,  /* the tuning table's entry for this shape */
  FERRY_ORIGIN_NEAREST = 3 /* its entry for a similar one */
} ferry_origin;

typedef struct ferry_plan_info {
  size_t size;
  int32_t mover;     /* ferry_mover */
  int32_t carrier;   /* ferry_carrier: compute units if they carry any of this rank's copies */
  int32_t issuer;    /* ferry_issuer, if the mover is an engine */
  int32_t form;      /* ferry_form, of an all-reduce */
  int32_t direction; /* ferry_direction */
  int32_t route;     /* ferry_route */
  int32_t chunks;    /* of A that this rank receives, or of C that it sends */
  int32_t tile_m;
  int32_t tile_n;
  int32_t compute_units; /* that the GEMM may use */
  int32_t mover_units;   /* the workgroups that copy */
  int32_t staged;        /* non-zero: some of the caller's data takes an extra local copy */
  int32_t gemm;          /* ferry_multiplier; the vendor's has no tile and no compute_units */
  /* Of a fused GEMM only. The sentences last until this thread next explains one. */
  int32_t origin; /* ferry_origin */
  const char* reason;
  /* The figures that it was planned by, and whether they were measured or assumed. */
  const char* figures;
  const char* compared; /* the methods of a fused GEMM that came near, with their expected times */
  int64_t through_host; /* non-zero: the data crosses pinned host memory, for want of peer access */
} ferry_plan_info;

/* How many of `total` go to `rank`: the first total % ranks get one more than the others.
 * `first`, if not NULL, receives the index of its first one. Returns -1 for bad arguments. */
FERRY_API int64_t ferry_split(int64_t total, int32_t ranks, int32_t rank, int64_t* first);

/* ---- GEMM, fused with a collective ---- */

/* What a rank passes; "own" is its part of a dimension. */
typedef enum ferry_gemm_operation {
  FERRY_AG_GEMM = 0,   /* a [own m, k]  b [own n, k]  c [m, own n] */
  FERRY_AG_GEMM_K = 1, /* a [m, own k]  b [n, k]      c [m, n] */
  FERRY_GEMM_AG = 2,   /* a [own m, k]  b [n, k]      c [m, n] */
  FERRY_GEMM_RS = 3,   /* a [m, own k]  b [n, own k]  c [own m, n], summed over the ranks */
  FERRY_GEMM_AR = 4,   /* a [m, own k]  b [n, own k]  c [m, n], summed over the ranks */
  FERRY_GEMM_A2A = 5,  /* a [own m, k]  b [n, k]      c [m, own n] */
  FERRY_A2A_GEMM = 6,  /* a [m, own k]  b [n, k]      c [own m, n] */
} ferry_gemm_operation;

typedef enum ferry_dimension {
  FERRY_DIMENSION_NONE = 0,
  FERRY_DIMENSION_M = 1,
  FERRY_DIMENSION_N = 2,
  FERRY_DIMENSION_K = 3
} ferry_dimension;

typedef struct ferry_gemm_operation_info {
  size_t size;
  const char* name;    /* as in tuning tables and benchmark results, such as "gemm-rs" */
  const char* summary; /* one sentence */
  /* ferry_dimension: the one along which the ranks split each matrix. With FERRY_DIMENSION_NONE,
   * every rank has all of it. */
  int32_t a_split;
  int32_t b_split;
  int32_t c_split;
  int32_t sums;      /* non-zero: the ranks' products are summed */
  int32_t moves_a;   /* non-zero: A moves, before it is multiplied; else C does, afterwards */
  int32_t gathers_a; /* non-zero: every rank receives all of A, and may ask for `gathered_a` */
} ferry_gemm_operation_info;

/* The operations of this library are those from 0 up to this number. */
FERRY_API int32_t ferry_gemm_operation_count(void);
FERRY_API ferry_status ferry_gemm_operation_get_info(int64_t operation,
                                                     ferry_gemm_operation_info* info);

typedef enum ferry_layout { FERRY_LAYOUT_NK = 0, FERRY_LAYOUT_KN = 1 } ferry_layout;

typedef enum ferry_activation {
  FERRY_ACTIVATION_NONE = 0,
  FERRY_ACTIVATION_SWIGLU = 1 /* C = silu(A x B^T) * (A x up^T), from the fp32 sums */
} ferry_activation;

typedef enum ferry_scaling {
  FERRY_SCALING_TENSOR = 0, /* one scale */
  FERRY_SCALING_ROWS = 1,   /* one for each row: [rows, 1] */
  FERRY_SCALING_BLOCKS = 2  /* for each 1 x 128 of A, and each 128 x 128 of B */
} ferry_scaling;

/* The scales of a rank's own block of an FP8 matrix. An element stands for its value times its
 * scale. The scale of row i and block j of K is data[i * row_stride + j * block_stride], where
 * 128 rows of a B in blocks count as one. If both strides are 0, the scales are dense. */
typedef struct ferry_scales {
  const float* data; /* in device memory */
  int64_t scaling;   /* ferry_scaling */
  int64_t row_stride, block_stride;
} ferry_scales;

/* A further B for the A of an AG-GEMM, and its C. The fields are as in ferry_gemm_args. */
typedef struct ferry_gemm_pair {
  size_t size;
  int64_t n;
  const int64_t* n_counts;
  const void* b;
  int64_t ldb;
  const void* bias;
  void* c;
  int64_t ldc;
  ferry_scales b_scales; /* with the scaling of the first B */
} ferry_gemm_pair;

/* C = A x B^T + bias, accumulated in fp32. Where ranks' products are summed, each is first rounded
 * to `dtype`; they are added in rank order in fp32, then the bias, and rounded once more.
 *
 * m, n and k are global. Matrices are row-major; leading dimensions count elements, and default to
 * the dense ones. Peers read `a` (when pulled) and write an [m, n] `c` in place if it is in the
 * heap; it must then be the same place, with the same leading dimension, on every rank.
 *
 * `c` and `gathered_a` may interleave with the other matrices, but share no element with them. The
 * exception is that `a` may be this rank's part of `gathered_a`, with its leading dimension. */
typedef struct ferry_gemm_args {
  size_t size;
  int64_t operation; /* ferry_gemm_operation */
  int64_t m;
  int64_t n;
  int64_t k;
  /* Each rank's part of a dimension that the operation splits; by default as ferry_split() says. */
  const int64_t* m_counts;
  const int64_t* n_counts;
  const int64_t* k_counts;
  int32_t dtype;    /* ferry_dtype, of the bias and all matrices but FP8 ones: bf16 or f16 */
  int32_t b_layout; /* ferry_layout, equal on all ranks: FERRY_LAYOUT_KN is the transpose */
  const void* a;
  int64_t lda;
  const void* b;
  int64_t ldb;
  const void* bias; /* optional: one value for each of the n of this rank's `b` */
  void* c;
  int64_t ldc;
  void* gathered_a; /* [m, k], optional for the two AG-GEMMs: receives all of A */
  int64_t ld_gathered;
  const ferry_tuning* tuning; /* optional */
  uint64_t tag; /* whatever else the ranks must agree on; tags that differ are a mismatch */
  /* Non-zero, where products are summed: their mean instead, which is in range if it fits. */
  int64_t average;
  /* For the two AG-GEMMs: fewer than FERRY_MAX_PAIRS further pairs, with the type and the layout of
   * `b`. A is gathered once, and all the products overlap its transfer. */
  const ferry_gemm_pair* more_pairs;
  int64_t more_pair_count;
  /* ferry_activation, for the two AG-GEMMs. With SwiGLU `b` is the gate, and `up` has its shape. It
   * takes no bias and no further pair, and needs FERRY_LAYOUT_NK and Ferry's own kernels. */
  int64_t activation;
  const void* up;
  int64_t ld_up;
  /* Both 0, where A and B have `dtype`; or both FP8 types, with their scales and FERRY_LAYOUT_NK.
   * `dtype` is then the type of C and the bias, and `gathered_a` has A's. All ranks give the same
   * types, scalings and `fast_accumulation`. No rank's part may end within a block of scales. */
  int64_t a_dtype, b_dtype;
  ferry_scales a_scales, b_scales, up_scales;
  /* Non-zero lets a GPU sum FP8 products with fewer bits than fp32 has, where that is quicker. */
  int64_t fast_accumulation;
  const struct ferry_norm* norm; /* optional, for GEMM-AR; see <ferry/norm.h> */
  /* Non-zero, where products are summed: each rank's `bias`, if it has one, goes into its own
   * product, before that is rounded. It cannot go with `average`. */
  int64_t own_bias;
} ferry_gemm_args;

/* A rectangle of a whole matrix. */
typedef struct ferry_block {
  int64_t row;
  int64_t rows;
  int64_t column;
  int64_t columns;
} ferry_block;

/* The parts of the whole matrices that one rank passes. */
typedef struct ferry_gemm_blocks {
  size_t size;
  ferry_block a;       /* of A [m, k] */
  ferry_block b;       /* of B [n, k], whatever its layout */
  ferry_block c;       /* of C [m, n] */
  ferry_block product; /* of C: what the rank's own GEMM computes */
  int64_t product_k;   /* the length of that GEMM's sums */
} ferry_gemm_blocks;

/* Only the operation, the dimensions and the counts matter. It needs no world. */
FERRY_API ferry_status ferry_gemm_get_blocks(const ferry_gemm_args* args, int32_t ranks,
                                             int32_t rank, ferry_gemm_blocks* blocks);

/* The workspace that serves this call; and with the default split, any call of the operation that
 * is no larger. Only the operation, the dimensions, the counts, the tuning's form and whether
 * there is a norm matter; and of FP8 operands, the types and the scaling. */
FERRY_API ferry_status ferry_gemm_workspace(const ferry_gemm_args* args, int32_t ranks,
                                            size_t* bytes);

/* Collective. Once it has finished on the stream, no rank reads or writes this rank's matrices. */
FERRY_API ferry_status ferry_gemm(ferry_world* world, const ferry_gemm_args* args,
                                  ferry_stream stream);

/* What ferry_gemm() would do with these arguments. It runs nothing, and is not collective. */
FERRY_API ferry_status ferry_gemm_explain(ferry_world* world, const ferry_gemm_args* args,
                                          ferry_plan_info* info);

/* ---- Tracing ---- */

typedef enum ferry_event_kind {
  FERRY_EVENT_COPY = 1,
  FERRY_EVENT_WAIT = 2,
  FERRY_EVENT_TILE = 3
} ferry_event_kind;

typedef struct ferry_event {
  size_t size;
  int32_t kind;     /* ferry_event_kind */
  int32_t lane;     /* the queue of a copy; the GEMM worker of a wait or a tile */
  int64_t begin_ns; /* on the clock of this rank's device */
  int64_t end_ns;
  int32_t peer;  /* of a copy or a wait, else -1 */
  int32_t chunk; /* likewise; the receiver's number for it */
  int64_t row;   /* the first row and column: of a tile in C; of a copy or a wait in what moves */
  int64_t column;
} ferry_event;

typedef void (*ferry_event_fn)(void* context, const ferry_event* event);

/* Reports the events of this rank's latest traced call, which must have finished. It keeps the
 * first 65536 waits and tiles. The world needs the setting "trace=1".
 * `report` must not call Ferry. */
FERRY_API ferry_status ferry_trace_read(ferry_world* world, ferry_event_fn report, void* context);

#ifdef __cplusplus
}
#endif

#endif /* FERRY_FERRY_H_ */
