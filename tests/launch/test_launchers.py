"""Ranks find each other by their launcher's variables alone."""

import ctypes.util
import os
import shutil
import struct
import sys

import pytest
from programs import AG_GEMM, BUILD, expect, finish, start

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
FLUX = "FLUX_TASK_RANK={rank} FLUX_JOB_SIZE=3 FLUX_JOB_NNODES=1 FLUX_JOB_ID=f{job}"
JSRUN = (
    "JSM_NAMESPACE_RANK={rank} JSM_NAMESPACE_SIZE=3 JSM_NAMESPACE_LOCAL_SIZE=3 PMIX_RANK={rank} "
    "PMIX_NAMESPACE={job}"
)
HOROVOD = (
    "HOROVOD_RANK={rank} HOROVOD_SIZE=3 HOROVOD_LOCAL_SIZE=3 HOROVOD_GLOO_RENDEZVOUS_PORT={job}"
)
PALS = "PALS_RANKID={rank} PALS_LOCAL_SIZE=3 PALS_APID={job} PMIX_RANK={rank} ALPS_APP_PE={rank}"

JOBS = {
    "torchrun": ("torchrun", TORCHRUN),
    "mpirun": ("mpirun", OPEN_MPI),
    "srun": ("srun", SRUN),
    "srun torchrun": ("torchrun", f"{OUTER_SRUN} {TORCHRUN}"),
    "srun mpirun": ("mpirun", f"{OUTER_SRUN} {OPEN_MPI}"),
    "srun pmi2": ("mpiexec", SRUN + " PMI_RANK={rank} PMI_SIZE=3"),
    "srun pmix": ("srun", SRUN + " PMIX_RANK={rank} PALS_RANKID={rank}"),
    "srun script": ("torchrun", SRUN + " RANK={rank} WORLD_SIZE=3 MASTER_PORT=29500"),
    "srun image": ("srun", SRUN + " RANK=0 WORLD_SIZE=1"),
    "srun local rank": ("srun", SRUN + " LOCAL_RANK=0 WORLD_SIZE=3"),
    "flux": ("flux", FLUX),
    "flux pmi": ("mpiexec", FLUX + " PMI_RANK={rank} PMI_SIZE=3"),
    "jsrun": ("jsrun", JSRUN),
    "poe": ("poe", "MP_CHILD={rank} MP_PROCS=3 MP_PARTITION={job}"),
    "horovodrun": ("horovodrun", HOROVOD),
    "pals pmi": ("mpiexec", PALS + " PMI_RANK={rank} PMI_SIZE=3 PMI_LOCAL_SIZE=3"),
    "pals script": ("torchrun", PALS + " RANK={rank} WORLD_SIZE=3"),
    "pbsdsh torchrun": ("torchrun", f"PBS_TASKNUM=00000002 {TORCHRUN}"),
}


@pytest.mark.parametrize(("launcher", "variables"), JOBS.values(), ids=JOBS)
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
        ("mpirun_rsh", "MV2_COMM_WORLD_RANK=$rank MV2_COMM_WORLD_SIZE=3 PMI_ID=$rank"),
        ("mpirun_rsh", "MVP_COMM_WORLD_RANK=$rank MVP_COMM_WORLD_SIZE=3"),
        ("mpirun", "MPI_RANKID=$rank MPI_NRANKS=3 MPI_LOCALNRANKS=3"),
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


def pals_file(path, ranks, nodes, version=5):
    """Its header has a size, an offset and a count for profiles, commands, ranks and nodes."""
    tables = [field for count in (0, 1, ranks, nodes) for field in (8, 0, count)]
    path.write_bytes(struct.pack("iN" + 4 * "NNi", version, 256, *tables).ljust(256, b"\0"))
    return f" PALS_APINFO={path}"


@pytest.mark.parametrize(("ranks", "version"), [(1, 5), (3, 5), (3, 1)])
def test_pals_gives_the_size_in_a_file(tmp_path, ranks, version):
    job = f"PALS_LOCAL_SIZE={ranks}" + pals_file(tmp_path / "apinfo", ranks, 1, version)
    tasks = [start(AG_GEMM, variables=f"PALS_RANKID={r} PMIX_RANK={r} {job}") for r in range(ranks)]
    expect(tasks, "PALS", ranks)


@pytest.mark.parametrize(
    ("version", "size", "cause"),
    [(5, 256, "several nodes"), (99, 256, "how many"), (5, 200, "how many"), (5, 9, "how many")],
)
def test_pals_on_two_nodes(tmp_path, version, size, cause):
    variables = "PALS_RANKID=0" + pals_file(tmp_path / "apinfo", 2, 2, version)
    os.truncate(tmp_path / "apinfo", size)
    assert cause in finish(start(AG_GEMM, variables=variables), status=1)[1]


def open_mpi(folder, ranks=3):
    """Give each job its own folder: those of Open MPI 4 race to make and remove a shared one."""
    if shutil.which("mpirun") is None or "Open MPI" not in finish(start("mpirun", "-V"))[0]:
        pytest.skip("Open MPI is not installed")
    loopback = ("--mca", "oob_tcp_if_include", "lo", "--host", "localhost:3")
    folder.mkdir(exist_ok=True)
    private = ("--mca", "orte_tmpdir_base", folder)
    return ("mpirun", "--allow-run-as-root", "--bind-to", "none", *loopback, *private, "-n", ranks)


def test_two_real_mpiruns(tmp_path):
    jobs = [start(*open_mpi(tmp_path / str(seed)), AG_GEMM, seed, 2) for seed in range(2)]
    for job in jobs:
        expect([job], "mpirun")


def test_real_mpirun_in_a_container_that_sets_rank(tmp_path):
    expect([start(*open_mpi(tmp_path), AG_GEMM, variables="RANK=0 WORLD_SIZE=1")], "mpirun")


@pytest.mark.parametrize("ranks", [1, 3])
def test_real_pmix_server_gives_the_size(tmp_path, ranks):
    """Without Open MPI's own variables its tasks are those of prterun. srun is one level out."""
    if ctypes.util.find_library("pmix") is None:
        pytest.skip("libpmix is not installed")
    task = ("env", "-u", "OMPI_COMM_WORLD_RANK", AG_GEMM, 0, 2)
    srun = "SLURM_PROCID=0 SLURM_STEP_NUM_TASKS=1"
    expect([start(*open_mpi(tmp_path, ranks), *task, variables=srun)], "PMIx", ranks)


def test_mpi_starts_after_the_pmix_server_was_asked(tmp_path):
    mpi = ctypes.util.find_library("mpi")
    if mpi is None or ctypes.util.find_library("pmix") is None:
        pytest.skip("libmpi or libpmix is not installed")
    program = f"""if True:
        from ctypes import CDLL, RTLD_GLOBAL, byref, c_char_p, c_size_t
        options, launcher = (c_size_t * 64)(512), c_char_p()
        assert CDLL("{BUILD}/lib/libferry.so").ferry_launcher_options(options, byref(launcher)) == 0
        mpi = CDLL("{mpi}", RTLD_GLOBAL)
        assert (launcher.value, mpi.MPI_Init(None, None), mpi.MPI_Finalize()) == (b"PMIx", 0, 0)"""
    task = ("env", "-u", "OMPI_COMM_WORLD_RANK", sys.executable, "-c", program)
    finish(start(*open_mpi(tmp_path, 2), "--mca", "btl", "self,vader", *task))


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


@pytest.mark.parametrize(
    ("launcher", "variables"),
    [
        ("srun", "SLURM_PROCID=0 SLURM_STEP_NUM_TASKS=1 PMIX_RANK=0 PALS_RANKID=0"),
        ("flux", "FLUX_TASK_RANK=0 FLUX_JOB_SIZE=1 FLUX_JOB_NNODES=1"),
        ("torchrun", "RANK=0 WORLD_SIZE=1 LOCAL_WORLD_SIZE=1 ALPS_APP_PE=1"),
        ("torchrun", f"RANK=0 WORLD_SIZE=1 LOCAL_WORLD_SIZE=1 {OUTER_SRUN}"),
    ],
)
def test_a_single_task(launcher, variables):
    expect([start(AG_GEMM, variables=variables)], launcher, ranks=1)


@pytest.mark.parametrize(
    ("variables", "cause"),
    [
        ("RANK=0 WORLD_SIZE=128 LOCAL_WORLD_SIZE=8", "several nodes (LOCAL_WORLD_SIZE is 8)"),
        ("OMPI_COMM_WORLD_RANK=3 OMPI_COMM_WORLD_SIZE=4 OMPI_COMM_WORLD_LOCAL_SIZE=2", "mpi.h"),
        ("PMI_RANK=0 PMI_SIZE=4 MPI_LOCALNRANKS=2", "several nodes"),
        (OUTER_SRUN, "srun spread 3 ranks over several nodes"),
        (OUTER_SRUN + " PMI_RANK=0 PMI_SIZE=3", "srun spread"),
        (OUTER_SRUN + " RANK=0 WORLD_SIZE=3", "srun spread"),
        (OUTER_SRUN + " RANK=0 WORLD_SIZE=1", "srun spread"),
        ("RANK=0 WORLD_SIZE=4 CROSS_SIZE=2", "(CROSS_SIZE is 2)"),
        ("HOROVOD_RANK=0 HOROVOD_SIZE=2 HOROVOD_LOCAL_SIZE=1", "horovodrun spread"),
        ("FLUX_TASK_RANK=0 FLUX_JOB_SIZE=2 FLUX_JOB_NNODES=2 PMI_RANK=0 PMI_SIZE=2", "flux spread"),
        ("JSM_NAMESPACE_RANK=0 JSM_NAMESPACE_SIZE=2 JSM_NAMESPACE_LOCAL_SIZE=1", "jsrun spread"),
        ("MV2_COMM_WORLD_RANK=0 MV2_COMM_WORLD_SIZE=2 MV2_COMM_WORLD_LOCAL_SIZE=1", "rsh spread"),
        ("PMI_RANK=0 PMI_SIZE=4 PMI_LOCAL_SIZE=2", "(PMI_LOCAL_SIZE is 2)"),
        ("PMI_RANK=0 PMI_SIZE=4 PALS_RANKID=0 PALS_LOCAL_SIZE=2", "PALS spread"),
        ("PALS_RANKID=0 PALS_LOCAL_SIZE=2 SLURM_PROCID=0 SLURM_STEP_NUM_TASKS=1", "PALS started"),
        ("PALS_RANKID=0 PALS_LOCAL_SIZE=1", "does not tell how many ranks"),
        ("PMIX_RANK=0 PMIX_NAMESPACE=job", "PMIx started"),
        ("PMI_RANK=1", "(PMI_RANK is '1')"),
        ("PMI_ID=0 PMI_PORT=1 MPI_LOCALNRANKS=2", "(PMI_ID is '0')"),
        ("ALPS_APP_PE=0", "aprun started"),
        ("LOCAL_RANK=0 WORLD_SIZE=2 NODE_RANK=0", "Lightning started"),
        ("LSF_PM_TASKID=1 LSB_DJOB_NUMPROC=2", "blaunch started"),
        ("PBS_TASKNUM=0000000A PBS_NODENUM=0", "pbsdsh started"),
        ("PBS_TASKNUM=2 PBS_VNODENUM=0", "pbsdsh started"),
        ('SM_HOSTS=["algo-1","algo-2"]', "SageMaker started"),
        ("RANK=0 WORLD_SIZE=65", "from 1 to 64 ranks"),
        ("RANK=0 WORLD_SIZE=0", "WORLD_SIZE is 0"),
        ("RANK=-1 WORLD_SIZE=2", "RANK is '-1'"),
    ],
)
def test_refusals(variables, cause):
    assert cause in finish(start(AG_GEMM, variables=variables), status=1)[1]
