import os
import re
import signal
import subprocess
import sys
from types import SimpleNamespace

import pytest


def test_every_case_on_three_ranks(torchrun, root, device):
    cases = ["-m", "pytest", root / "tests/python/ranks", "-o", "python_files=*_cases.py"]
    options = ["--confcutdir", root / "tests/python/ranks", "--tb=short", "--exitfirst"]
    output = torchrun(
        3, *cases, *options, FERRY_TEST_DEVICE=device, PYTEST_DISABLE_PLUGIN_AUTOLOAD="1"
    )
    assert len(re.findall(r"\d+ passed", output)) == 3


@pytest.fixture(scope="module")
def ending(environment, library, root, tmp_path_factory):
    """How a rank of a job in endings.py has ended."""
    if not library.with_name("libferry-host.so").exists():
        pytest.skip("the build has no host back end")
    folder = tmp_path_factory.mktemp("endings")
    command = [sys.executable, root / "tests/python/endings.py", folder]
    with subprocess.Popen(command, env=environment, start_new_session=True) as jobs:
        try:
            assert jobs.wait(300) == 0
        except subprocess.TimeoutExpired:
            os.killpg(jobs.pid, signal.SIGKILL)
            raise

    def read(job, rank):
        status, out, err = (
            (folder / f"{job}.{rank}.{kind}").read_text() for kind in ("status", "out", "err")
        )
        print(out, err)
        return SimpleNamespace(status=int(status), out=out, err=err)

    return read


FAULT = re.compile(r"^ferry: .*timeout: rank 0 timed out .*waiting for rank 1", re.MULTILINE)


def test_a_fault_that_no_call_reports_ends_the_process(ending):
    end = ending("idling", 1)
    assert (end.status, end.out.splitlines()[-1]) == (1, "began")
    assert FAULT.search(end.err)


@pytest.mark.parametrize(("job", "rank"), [("idling", 0), ("aborting", 0), ("aborting", 1)])
def test_a_fault_that_the_program_knows_of_does_not(ending, job, rank):
    end = ending(job, rank)
    assert end.status == 0
    assert "ferry:" not in end.err


@pytest.mark.parametrize("job", ["exiting", "raising", "working"])
def test_the_exit_reports_a_fault_and_hides_nothing(ending, job):
    told, untold = ending(job, 0), ending(job, 1)
    assert (told.status, untold.status) == (0, 1)
    assert FAULT.search(untold.err)
    assert ("KeyError" in untold.err) == (job == "raising")
    assert "a later exit handler ran" in untold.out


def test_a_dying_rank_frees_its_peers(ending):
    assert [ending("dying", rank).status for rank in (0, 1)] == [0, 1]
    assert "KeyError" in ending("dying", 1).err


def test_a_forked_child_leaves_its_parents_worlds_alone(ending):
    assert [ending("forking", rank).status for rank in (0, 1)] == [0, 0]


def test_the_overhead_benchmark_runs(environment, root, device):
    command = [sys.executable, root / "bench/python_overhead.py", "--device", device, "--batches=1"]
    output = subprocess.check_output(command, env=environment, text=True)
    assert re.search(r"^ag_gemm( +-?[\d.]+){3}$", output, re.MULTILINE)
