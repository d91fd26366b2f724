"""Under a memory cap of 8 GiB, what is past a documented limit is refused before any real work."""

import resource
import struct

import pytest
from tensors import frame

GEMMS = ["ag-gemm", "ag-gemm --shard k", "gemm-ag", "gemm-rs", "gemm-ar", "gemm-a2a", "a2a-gemm"]
COLLECTIVES = ["all-gather", "all-to-all", "all-reduce", "reduce-scatter"]
GIB = 2**30


def cap():
    resource.setrlimit(resource.RLIMIT_AS, (8 * GIB, 8 * GIB))
    resource.setrlimit(resource.RLIMIT_CPU, (5, 5))


@pytest.fixture
def refusal(ferry):
    def message(*arguments):
        text = ferry.error(*arguments, preexec_fn=cap, timeout=5)
        assert resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss < 256 * 1024  # KiB
        return text

    return message


def sparse(path, rows, columns, missing=0):
    """A file with one matrix of zeros, which takes no room on the disk."""
    size = 2 * rows * columns
    entry = {"dtype": "BF16", "shape": [rows, columns], "data_offsets": [0, size]}
    with open(path, "wb") as file:
        file.truncate(file.write(frame({"w": entry})) + size - missing)
    return path


@pytest.mark.parametrize("operation", GEMMS + COLLECTIVES)
@pytest.mark.parametrize("subcommand", ["run", "plan"])
def test_ranks_and_dimensions(refusal, subcommand, operation):
    command = (subcommand, *operation.split())
    for ranks in (0, 65, 10**6):
        assert f"--ranks is {ranks}; it must be from 1 to 64" in refusal(*command, "--ranks", ranks)
    for m in (-1, 2**30 + 1, 2**34, 2**62):
        assert f"is {m}; it must be from 1 to {2**30}" in refusal(*command, "-m", m)


@pytest.mark.parametrize("operation", GEMMS + COLLECTIVES)
def test_damaged_files(refusal, tmp_path, operation):
    command = ("run", *operation.split(), "--a")
    assert "cut short" in refusal(*command, sparse(tmp_path / "cut", 4, GIB, missing=1))
    with open(tmp_path / "claims", "wb") as file:
        for size in (2**60, 10**8 + 1):
            file.seek(0)
            file.write(struct.pack("<Q", size) + b"{")
            file.truncate(GIB)
            assert f"header claims {size} bytes" in refusal(*command, file.name)


@pytest.mark.parametrize("operation", GEMMS)
def test_operands_whose_k_differ(refusal, tmp_path, operation):
    a, b = sparse(tmp_path / "a", 2**20, 4096), sparse(tmp_path / "b", 2**20, 4097)
    assert "K differ" in refusal("run", *operation.split(), "--a", a, "--b", b)


@pytest.mark.parametrize("operation", GEMMS + COLLECTIVES)
def test_more_than_the_cap(refusal, tmp_path, operation):
    command = ("run", *operation.split())
    assert "of memory" in refusal(*command, "-m", 2**20, "-n", 8192)
    assert "of memory" in refusal(*command, "--a", sparse(tmp_path / "a", 4, GIB))


@pytest.mark.parametrize("option", ["--xml", "--kfd"])
def test_machine_files(refusal, tmp_path, option):
    (tmp_path / "nodes/0").mkdir(parents=True)
    with open(tmp_path / "nodes/0/properties", "wb") as file:
        file.truncate(16 * GIB)
    assert "larger than the limit" in refusal(
        "topo", option, file.name if option == "--xml" else tmp_path
    )
