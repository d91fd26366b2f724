"""ferry-bench on the host back end: its results reach ferry compare, and its checks can fail."""

import json
import os
import subprocess
from pathlib import Path

import pytest

SMALL = "--backend host --samples 1 --ranks 2 --bytes 2K --copy-bytes 4K,64K --fused-size 64"


@pytest.fixture
def bench(ferry):
    path = Path(ferry.path).with_name("ferry-bench")
    if not path.is_file():
        pytest.skip("ferry-bench is not built")

    def run(*flags, env=None):
        command = [path, *SMALL.split(), "--timeout-ms", "60000", *flags]
        environment = {**os.environ, **(env or {})}
        return subprocess.run(command, env=environment, capture_output=True, text=True, check=False)

    return run


def test_a_slower_run_is_a_regression(ferry, bench, tmp_path):
    old, new = tmp_path / "old.json", tmp_path / "new.json"
    flags = "--benchmark_filter=^collective/", "--benchmark_repetitions=2"
    assert bench(*flags, f"--benchmark_out={old}").returncode == 0
    assert ferry.json("compare", old, old)["compared"] == 4

    slowed = json.loads(old.read_text())
    assert (slowed["context"]["ferry_format"], slowed["context"]["backend"]) == ("1", "host")
    for run in slowed["benchmarks"]:
        run["real_time"] *= 1000 if "all-reduce" in run["name"] else 1
    new.write_text(json.dumps(slowed))
    (change,) = json.loads(ferry("compare", old, new, "--json").stdout)["changes"]
    assert change["name"] == "collective/all-reduce/ranks:2/bf16/bytes:2048"
    assert change["verdict"] == "slower"


@pytest.mark.parametrize(
    ("rows", "count"),
    [("copy/push/2d/host/bytes", 4), ("^copy/beside", 2), ("^fused/.*:cu", 5), ("^collective/", 4)],
)
def test_a_wrong_result_fails_its_row(ferry, bench, broken_library, tmp_path, rows, count):
    old, new = tmp_path / "old.json", tmp_path / "new.json"
    broken = {**broken_library, "FERRY_BROKEN_PUTS": "1", "FERRY_BROKEN_RANKS": "all"}
    assert bench(f"--benchmark_filter={rows}", f"--benchmark_out={old}").returncode == 0
    assert bench(f"--benchmark_filter={rows}", f"--benchmark_out={new}", env=broken).returncode == 1
    result = ferry("compare", old, new, "--json")
    changes = json.loads(result.stdout)["changes"]
    assert (result.returncode, [change["verdict"] for change in changes]) == (1, count * ["wrong"])
    assert all(change["error"].startswith("wrong result") for change in changes)


@pytest.mark.parametrize(
    ("flags", "cause"),
    [
        ("--copy-bytes 5000", "multiple of 4K"),
        ("--torch /nonexistent.py", "does not exist"),
        ("--case x:1:1:1:1", "is not NAME:RANKS:M:N:K"),
    ],
)
def test_bad_usage(bench, flags, cause):
    result = bench(*flags.split())
    assert result.returncode == 2
    assert cause in result.stderr
