"""ferry run: the ranks that it starts, and the launchers that it joins."""

import json
import os
import signal
import subprocess
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from pathlib import Path

import pytest
from tensors import load

RUN = ("run", "ag-gemm", "--backend", "host", "-m", "70", "-n", "50", "-k", "40")


def living_processes():
    """{pid: parent}"""
    found = {}
    for stat in Path("/proc").glob("[0-9]*/stat"):
        try:
            state, parent = stat.read_text().rpartition(")")[2].split()[:2]
        except OSError:
            continue
        if state != "Z":
            found[int(stat.parent.name)] = int(parent)
    return found


def eventually(condition):
    deadline = time.monotonic() + 30
    while not (value := condition()):
        assert time.monotonic() < deadline
        time.sleep(0.02)
    return value


@contextmanager
def long_run(ferry, *options):
    """A run of three ranks, and their processes."""
    command = [ferry.path, *RUN, "--ranks", "3", "--repeats", "100000", *options]
    # A shell ignores SIGINT in a background job, and the command would inherit that.
    command = ["env", "--default-signal=INT", *command]
    with subprocess.Popen(
        command, stderr=subprocess.PIPE, text=True, start_new_session=True
    ) as process:

        def ranks():
            pids = [pid for pid, parent in living_processes().items() if parent == process.pid]
            return pids if len(pids) == 3 else None

        try:
            pids = eventually(ranks)
            yield process, pids
            eventually(lambda: not living_processes().keys() & pids)
        finally:
            process.kill()


@pytest.mark.parametrize("number", [signal.SIGTERM, signal.SIGKILL])
def test_ranks_do_not_outlive_the_command(ferry, number):
    with long_run(ferry) as (process, _):
        process.send_signal(number)
        assert process.wait(30) == -number


@pytest.mark.parametrize("send", [os.killpg, os.kill], ids=["from a terminal", "to the command"])
def test_ctrl_c_leaves_nothing(ferry, tmp_path, send):
    with long_run(ferry, "--out", str(tmp_path / "c"), "--trace", str(tmp_path / "t")) as (run, _):
        send(run.pid, signal.SIGINT)
        assert (run.communicate(timeout=30)[1], run.returncode) == ("", -signal.SIGINT)
    assert list(tmp_path.iterdir()) == []


def test_killed_rank_gives_one_message(ferry):
    with long_run(ferry) as (process, ranks):
        os.kill(ranks[1], signal.SIGKILL)
        message = process.communicate(timeout=30)[1]
        assert (process.returncode, message.count("\n")) == (1, 1)
        assert "died of signal 9" in message


def test_stopped_rank_gives_one_message(ferry):
    with long_run(ferry, "--timeout", "1") as (process, ranks):
        os.kill(ranks[2], signal.SIGSTOP)
        message = process.communicate(timeout=30)[1]
        assert (process.returncode, message.count("\n")) == (1, 1)


@pytest.mark.parametrize("launch", [(), ("--threads",)])
def test_stalled_queue_gives_one_message(ferry, launch):
    options = ("--ranks", 4, "--set", "stall_after=1", "--timeout", 2)
    assert "rank" in ferry.error(*RUN, *options, *launch, status=1)


LAUNCHERS = {
    "torchrun": ("RANK", "WORLD_SIZE", "MASTER_PORT"),
    "mpirun": ("OMPI_COMM_WORLD_RANK", "OMPI_COMM_WORLD_SIZE", "PMIX_NAMESPACE"),
    "mpiexec": ("PMI_RANK", "PMI_SIZE", "PMI_JOBID"),
    "srun": ("SLURM_PROCID", "SLURM_STEP_NUM_TASKS", "SLURM_JOB_ID"),
}


@pytest.mark.parametrize("launcher", LAUNCHERS)
def test_two_jobs_of_a_launcher_at_once(ferry, tmp_path, launcher):
    def start(job, rank):
        values = map(str, (rank, 3, os.getpid() * 2 + job))
        env = dict(zip(LAUNCHERS[launcher], values, strict=True))
        out = tmp_path / str(job)
        return ferry.ok(*RUN, "--seed", job, "--repeats", 1, "--json", "--out", out, env=env)

    with ThreadPoolExecutor(6) as pool:
        jobs = [[pool.submit(start, job, rank) for rank in range(3)] for job in range(2)]
    for job, (first, *others) in enumerate(jobs):
        report = json.loads(first.result())
        assert (report["ok"], report["ranks"], report["launch"]) == (True, 3, launcher)
        assert [other.result() for other in others] == ["", ""]
        assert load(tmp_path / str(job), "c")[0].shape == (70, 50)


@pytest.mark.parametrize(
    ("variables", "options", "cause"),
    [
        ("RANK=0 WORLD_SIZE=4 LOCAL_WORLD_SIZE=2", "", "several nodes"),
        ("SLURM_PROCID=0 SLURM_STEP_NUM_TASKS=2 SLURM_STEP_NUM_NODES=2", "", "several nodes"),
        ("PALS_RANKID=0 PALS_LOCAL_SIZE=2", "", "how many ranks"),
        ("RANK=0 WORLD_SIZE=2", "--ranks 3", "leave out --ranks"),
        ("RANK=0 WORLD_SIZE=2", "--threads", "leave out --threads"),
        ("RANK=2 WORLD_SIZE=2", "", "RANK is 2"),
        ("RANK=first WORLD_SIZE=2", "", "'first'"),
    ],
)
def test_jobs_that_cannot_be_joined(ferry, variables, options, cause):
    env = dict(variable.split("=") for variable in variables.split())
    assert cause in ferry.error(*RUN, *options.split(), env=env)


@pytest.mark.parametrize(
    "env",
    [
        {"SLURM_PROCID": "0", "SLURM_NTASKS": "8"},
        {"SLURM_PROCID": "0", "SLURM_STEP_NUM_TASKS": "1"},
        {"SLURM_PROCID": "0", "SLURM_STEP_NUM_TASKS": "4", "SLURM_PTY_PORT": "40000"},
    ],
    ids=["batch script", "single task", "shell"],
)
def test_lone_task_starts_its_own_ranks(ferry, env):
    report = ferry.json(*RUN, "--ranks", 3, "--repeats", 0, env=env)
    assert (report["ranks"], report["launch"]) == (3, "processes")
