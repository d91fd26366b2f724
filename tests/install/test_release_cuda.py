"""The release's programs, built with its headers, run on this library's CUDA back end."""

import ctypes
import os

import pytest
from commands import run
from release_programs import EXAMPLES, check_c_example, link_c_example, link_example

NVCC = os.environ.get("CUDACXX") or "nvcc"
COMPUTE_CAPABILITY_MAJOR = 75  # of CUdevice_attribute


@pytest.fixture(autouse=True)
def _module(build):
    if not (build / "lib/libferry-cuda.so").is_file():
        pytest.skip("the build has no CUDA back end")


def require_gpu(least_major):
    major = ctypes.c_int()
    try:
        driver = ctypes.CDLL("libcuda.so.1")
    except OSError:
        pytest.skip("it compiles and links, but there is no CUDA driver to run it")
    if driver.cuInit(0) == 0:
        assert driver.cuDeviceGetAttribute(ctypes.byref(major), COMPUTE_CAPABILITY_MAJOR, 0) == 0
    if major.value < least_major:
        pytest.skip(f"it compiles and links, but there is no GPU from sm_{least_major}0 on")


def test_c_example(release, build, tmp_path):
    program = link_c_example(release, build, tmp_path, "cuda", NVCC)
    require_gpu(8)
    check_c_example(program)


@pytest.mark.parametrize("name", EXAMPLES)
def test_device_example(release, build, tmp_path, name):
    """The release's device header has a fence that is illegal before sm_90."""
    program = link_example(release, build, tmp_path, name, "cuda", NVCC, "-x", "cu", "-arch=sm_90")
    require_gpu(9)
    assert run(program, env={"CUDA_DEVICE_MAX_CONNECTIONS": 32}) == EXAMPLES[name]
