"""Ranks find each other by their launcher's variables alone."""

import os
import shutil

import pytest
from programs import AG_GEMM, finish, start

TORCH_PYTHON = shutil.which(os.environ.get("FERRY_TORCH_PYTHON", ""))

# What each gives rank {rank} of job {job}, which has three ranks on one node.
TORCHRUN = "RANK={rank} WORLD_SIZE=3 LOCAL_WORLD_SIZE=3 MASTER_PORT={job}"
OPEN_MPI = (
    "OMPI_COMM_WORLD_RANK={rank} OMPI_COMM_WORLD_SIZE=3 OMPI_COMM_WORLD_LOCAL_SIZE=3 "
    "PMIX_NAMESPACE={job}"
)
SRUN = (
    "SLURM_PROCID={rank} SLURM_STEP_NUM_TASKS=3 SLURM_STEP_NUM_NODES=1 SLURM_JOB_ID=5 "
    "SLURM_STEP_ID={job}"
)
OUTER_SRUN = "SLURM_PROCID=0 SLURM_STEP_NUM_TASKS=3 SLURM_STEP_NUM_NODES=3 SLURM_JOB_ID=5"


def expect(processes, launcher, ranks=3):
    lines = [line for process in processes for line in finish(process)[0].splitlines()]
    assert sorted(lines) == [f"{launcher}: rank {r} of {ranks}: 0 wrong" for r in range(ranks)]


@pytest.mark.parametrize(
    ("launcher", "variables"),
    [
        ("torchrun", TORCHRUN),
        ("mpirun", OPEN_MPI),
        ("srun", SRUN),
        ("torchrun", f"{OUTER_SRUN} {TORCHRUN}"),
        ("mpirun", f"{OUTER_SRUN} {OPEN_MPI}"),
        ("mpiexec", SRUN + " PMI_RANK={rank} PMI_SIZE=3"),
        ("torchrun", SRUN + " RANK={rank} WORLD_SIZE=3 MASTER_PORT=29500"),
    ],
    ids=["torchrun", "mpirun", "srun", "srun torchrun", "srun mpirun", "srun pmi2", "srun script"],
)
def test_two_jobs_with_two_worlds_each(launcher, variables):
    """Both ranks 0 wait at once, so jobs that shared a rendezvous would fail."""
    jobs = {os.getpid() * 2 + index: [] for index in range(2)}
    for rank in range(3):
        for job, ranks in jobs.items():
            ranks.append(start(AG_GEMM, job, 2, variables=variables.format(rank=rank, job=job)))
    for ranks in jobs.values():
        expect(ranks, launcher)


@pytest.mark.parametrize(
    ("name", "variables"),
    [
        ("mpiexec", "PMI_RANK=$rank PMI_SIZE=3 MPI_LOCALNRANKS=3"),
        ("torchrun", "RANK=$rank WORLD_SIZE=3 MASTER_ADDR=localhost"),
    ],
)
def test_jobs_without_names_and_wrapped_ranks(name, variables):
    """As MPICH's mpiexec, or a shell, starts a script. In each job the last rank is late."""
    launcher = f"""
        for rank in 0 1 2; do
          [ $rank = 2 ] && sleep 0.3
          {variables} sh -c '"$@"; exit $?' - "$@" &
        done; wait"""
    for job in [start("sh", "-c", launcher, "-", AG_GEMM, seed) for seed in range(2)]:
        expect([job], name)


def open_mpi(folder):
    """Give each job its own folder: those of Open MPI 4 race to make and remove a shared one."""
    if shutil.which("mpirun") is None or "Open MPI" not in finish(start("mpirun", "-V"))[0]:
        pytest.skip("Open MPI is not installed")
    loopback = ("--mca", "oob_tcp_if_include", "lo", "--host", "localhost:3")
    folder.mkdir(exist_ok=True)
    private = ("--mca", "orte_tmpdir_base", folder)
    return ("mpirun", "--allow-run-as-root", "--bind-to", "none", *loopback, *private, "-n", 3)


def test_two_real_mpiruns(tmp_path):
    jobs = [start(*open_mpi(tmp_path / str(seed)), AG_GEMM, seed, 2) for seed in range(2)]
    for job in jobs:
        expect([job], "mpirun")


def test_real_mpirun_in_a_container_that_sets_rank(tmp_path):
    expect([start(*open_mpi(tmp_path), AG_GEMM, variables="RANK=0 WORLD_SIZE=1")], "mpirun")


@pytest.mark.skipif(TORCH_PYTHON is None, reason="FERRY_TORCH_PYTHON names no Python with PyTorch")
def test_real_torchrun_restarts_its_job(tmp_path):
    """In the first attempt rank 1 fails, once the others may be waiting for it."""
    script = """
        if [ "$TORCHELASTIC_RESTART_COUNT $RANK" = "0 1" ]; then sleep 0.3; exit 1; fi
        exec "$@" """
    torchrun = (TORCH_PYTHON, "-m", "torch.distributed.run", "--nproc-per-node=3")
    options = ("--rdzv-backend=c10d", "--rdzv-endpoint=127.0.0.1:0", "--local-addr=127.0.0.1")
    options += ("--max-restarts=1", f"--log-dir={tmp_path}", "--no-python")
    expect([start(*torchrun, *options, "sh", "-c", script, "-", AG_GEMM)], "torchrun")


@pytest.mark.parametrize("variables", ["", "SLURM_PROCID=0 SLURM_NTASKS=8 SLURM_JOB_ID=5"])
def test_no_launcher_or_a_batch_script(variables):
    expect([start(AG_GEMM, variables=variables)], "alone", ranks=1)


@pytest.mark.parametrize(
    ("variables", "cause"),
    [
        ("RANK=0 WORLD_SIZE=128 LOCAL_WORLD_SIZE=8", "several nodes (LOCAL_WORLD_SIZE is 8)"),
        ("OMPI_COMM_WORLD_RANK=3 OMPI_COMM_WORLD_SIZE=4 OMPI_COMM_WORLD_LOCAL_SIZE=2", "mpi.h"),
        ("PMI_RANK=0 PMI_SIZE=4 MPI_LOCALNRANKS=2", "several nodes"),
        (OUTER_SRUN, "srun spread 3 ranks over several nodes"),
        (OUTER_SRUN + " PMI_RANK=0 PMI_SIZE=3", "srun spread"),
        (OUTER_SRUN + " RANK=0 WORLD_SIZE=3", "srun spread"),
        ("RANK=0 WORLD_SIZE=65", "from 1 to 64 ranks"),
        ("RANK=0 WORLD_SIZE=0", "WORLD_SIZE is 0"),
        ("RANK=-1 WORLD_SIZE=2", "RANK is '-1'"),
    ],
)
def test_refusals(variables, cause):
    assert cause in finish(start(AG_GEMM, variables=variables), status=1)[1]
