"""The programs that these tests start. FERRY_BUILD names the build; CTest sets it."""

import os
import subprocess
from pathlib import Path

BUILD = Path(os.environ.get("FERRY_BUILD", Path(__file__).resolve().parents[2] / "build"))
AG_GEMM = BUILD / "tests/bin/launched_ag_gemm"
FERRY = BUILD / "bin/ferry"


def start(*command, variables="", stdin=subprocess.DEVNULL):
    """`variables` is "NAME=VALUE ...". Those of a launcher that runs the tests are left out."""
    foreign = ("FERRY_LOG", "MPI_LOCAL", "OMPI_COMM", "PMI", "RANK", "SLURM_", "WORLD_SIZE")
    foreign += ("ALPS_", "FLUX_", "JSM_", "LSF_", "PALS_", "PBS_")
    env = {name: value for name, value in os.environ.items() if not name.startswith(foreign)}
    env.update(variable.split("=", 1) for variable in variables.split())
    pipes = {"stdin": stdin, "stdout": subprocess.PIPE, "stderr": subprocess.PIPE}
    return subprocess.Popen(list(map(str, command)), env=env, text=True, **pipes)


def finish(process, status=0):
    """Returns its standard output and error."""
    try:
        output, errors = process.communicate(timeout=200)
    finally:
        process.kill()
    assert process.returncode == status, output + errors
    return output, errors


def expect(processes, launcher, ranks=3):
    """Together they ran AG_GEMM as one job."""
    lines = [line for process in processes for line in finish(process)[0].splitlines()]
    assert sorted(lines) == [f"{launcher}: rank {r} of {ranks}: 0 wrong" for r in range(ranks)]


def run_command(operation, *options, variables="", status=0):
    """Returns the standard error of a small `ferry run` on two ranks."""
    shape = ("-m", 9, "-n", 8, "-k", 7) if "gemm" in operation else ("-m", 1, "-n", 64)
    command = (FERRY, "run", operation, "--ranks", 2, "--repeats", 0, *shape, *options)
    return finish(start(*command, variables=variables), status)[1]
