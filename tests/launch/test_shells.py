"""Batch scripts and interactive shells are no tasks, though they have a launcher's variables."""

import os
import pty
import shlex
import shutil

import pytest
from programs import AG_GEMM, expect, finish, start

# What each gives task {rank} of three, if the first has a terminal, and the tasks' parent.
SRUN = (
    "SLURM_PROCID={rank} SLURM_STEP_NUM_TASKS=3 SLURM_STEP_NUM_NODES=1 SLURM_JOB_ID={job} "
    "SLURM_STEP_ID=0 SLURM_PTY_PORT=40000"
)
FLUX = (
    "FLUX_TASK_RANK={rank} FLUX_JOB_SIZE=3 FLUX_JOB_NNODES=1 FLUX_JOB_ID={job} "
    "FLUX_TERMINUS_SESSION=0"
)
PLUG_INS = " PMI_RANK=0 PMI_SIZE=3 PMI_LOCAL_SIZE=3 PMIX_RANK=0 PALS_RANKID=0"
LAUNCHERS = [("srun", SRUN, "slurmstepd"), ("flux", FLUX, "flux-shell")]
APP = shlex.quote(str(AG_GEMM))


def task(variables, rank=0):
    return variables.format(rank=rank, job=os.getpid())


@pytest.fixture
def daemon(tmp_path):
    """Runs a script in a process of the given name, with a terminal that has `typed` in it."""
    keyboard, terminal = pty.openpty()

    def run(name, script, typed=""):
        program = shutil.copy(shutil.which("sh"), tmp_path / name)
        os.write(keyboard, typed.encode())
        return start(program, "-c", f"{script}; exit $?", stdin=terminal)

    yield run
    os.close(keyboard)
    os.close(terminal)


@pytest.mark.parametrize(
    "variables",
    [
        "",
        "SLURM_PROCID=0 SLURM_NTASKS=8 SLURM_JOB_ID=5 WORLD_SIZE=8",
        "SLURM_PROCID=0 SLURM_STEP_NUM_TASKS=4 SLURM_STEP_NUM_NODES=2 SLURM_STEP_ID=4294967290",
        "SLURM_PROCID=0 SLURM_STEP_NUM_TASKS=4 SLURM_STEP_ID=-6",
        "PBS_TASKNUM=1 PBS_NODENUM=0 PBS_VNODENUM=0 PBS_NP=8 PBS_ARRAY_INDEX=3",
        "LSB_JOBID=5 LSB_DJOB_NUMPROC=8 LSB_JOBINDEX=3",
        "LSF_PM_TASKID=1 LSB_DJOB_NUMPROC=1",
        "SGE_TASK_ID=3 NSLOTS=8",
        "FLUX_URI=local:///none FLUX_TERMINUS_SESSION=0",
        'SM_HOSTS=["algo-1"]',
        "RANK=3 MP_CHILD=1",
    ],
)
def test_no_task(variables):
    expect([start(AG_GEMM, variables=variables)], "alone", ranks=1)


def test_a_batch_script_that_a_task_submitted(daemon, tmp_path):
    script = tmp_path / "slurm_script"
    script.write_text(f"#!/bin/sh\n{APP}\nexit $?\n")
    script.chmod(0o700)
    expect([daemon("slurmstepd", f"{task(SRUN)} {script}")], "alone", ranks=1)


@pytest.mark.parametrize("plug_ins", ["", PLUG_INS], ids=["plain", "plug-ins"])
@pytest.mark.parametrize(("variables", "parent"), [launcher[1:] for launcher in LAUNCHERS])
def test_a_program_typed_into_a_shell_is_alone(daemon, variables, parent, plug_ins):
    shell = daemon(parent, f"{task(variables)}{plug_ins} sh", typed=f"{APP}\nexit\n")
    expect([shell], "alone", ranks=1)


def test_a_program_that_a_shell_detached_is_alone():
    expect([start(AG_GEMM, variables=task(SRUN) + PLUG_INS)], "alone", ranks=1)


def test_a_launcher_typed_into_a_shell_starts_a_job(daemon):
    mpiexec = f"for r in 0 1 2; do PMI_RANK=$r MPI_LOCALNRANKS=3 {APP} & done; wait"
    expect([daemon("slurmstepd", f"{task(SRUN)}{PLUG_INS} sh", f"{mpiexec}\nexit\n")], "mpiexec")


@pytest.mark.parametrize(("launcher", "variables"), [launcher[:2] for launcher in LAUNCHERS])
def test_tasks_that_inherit_the_mark_of_a_terminal_join(launcher, variables):
    expect([start(AG_GEMM, variables=task(variables, rank)) for rank in (2, 1, 0)], launcher)


@pytest.mark.parametrize(("launcher", "variables", "parent"), LAUNCHERS)
def test_a_wrapped_task_with_a_terminal_is_a_task(daemon, launcher, variables, parent):
    """Its fellows are on other nodes, so only its ancestors tell."""
    spread = task(variables).replace("NODES=1", "NODES=3")
    process = daemon(parent, f"""{spread} sh -c '"$0"; exit $?' {APP}""")
    assert f"{launcher} spread 3 ranks" in finish(process, status=1)[1]
