"""NVIDIA's newest toolkit compiles Ferry's kernels and a user's, to legal code."""

import os

import pytest
from toolkits import (
    ROOT,
    check_binary,
    compile_object,
    disassemble,
    extract,
    newest,
    read_kernels,
    run,
)

# The four tma_*.cu are one template, and each takes long.
GEMMS = ["tma_bf16_kn.cu", "unaligned.cu"]
OTHERS = sorted(
    path.name
    for path in ROOT.glob("kernels/cuda/*.cu")
    if not path.name.startswith(("tma_", "unaligned"))
)


@pytest.mark.parametrize("name", OTHERS + GEMMS)
def test_ferrys_kernels(name, tmp_path):
    nvcc = newest("nvcc")
    targets = os.environ["FERRY_CUDA_HOPPER" if name in GEMMS else "FERRY_CUDA_EVERY_GPU"].split()
    if name not in GEMMS:  # which a build with an old toolkit leaves out
        targets = {*targets, *(f"-gencode=arch=compute_90,code=sm_{n}" for n in (100, 120))}
    source = ROOT / "kernels/cuda" / name
    check_binary(compile_object(nvcc, source, tmp_path, "-std=c++20", "-DNDEBUG", *targets), nvcc)


def test_a_users_kernel(tmp_path):
    """Unlike Ferry's build, a user's compiles the header anew for each GPU."""
    nvcc = newest("nvcc")
    targets = [f"-gencode=arch=compute_{n},code=sm_{n}" for n in (80, "90a", 100, 120)]
    source = ROOT / "tests/nvidia/user_kernel.cu"
    kernels = read_kernels(compile_object(nvcc, source, tmp_path, "-std=c++17", *targets))
    assert list(kernels.values()) == [{"sm_80", "sm_90a", "sm_100", "sm_120"}] * 5


def test_the_modules_ptx(tmp_path):
    """As the driver of a GPU without machine code would compile it."""
    codes = run(newest("nvcc"), "--list-gpu-code").split()
    latest = max(codes, key=lambda code: int(code.removeprefix("sm_")))
    files = extract(os.environ["FERRY_CUDA_MODULE"], "ptx", tmp_path)
    assert files
    for ptx in files:
        run(newest("ptxas"), f"-arch={latest}", ptx, "-o", tmp_path / "latest.cubin")
        architecture, kernels = disassemble(tmp_path / "latest.cubin")
        assert (architecture, len(kernels)) == (latest, ptx.read_text().count(".entry "))
