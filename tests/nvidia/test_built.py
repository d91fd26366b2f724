"""What the build's toolkit made: every binary is legal, and no architecture is missing."""

import os
import re

import pytest
from toolkits import BUILD_NVCC, ROOT, Refused, check_binary, compile_object, read_kernels, reader


@pytest.fixture(autouse=True)
def _readers():
    reader("cuobjdump")
    reader("nvdisasm")


def test_the_module():
    names = " ".join(check_binary(os.environ["FERRY_CUDA_MODULE"], BUILD_NVCC))
    assert all(kernel in names for kernel in ("task_kernel", "filler_kernel", "tma_gemm"))


def test_a_users_kernel():
    check_binary(os.environ["FERRY_USER_KERNEL"], BUILD_NVCC)


def test_that_kernel_calls_every_function():
    public = ""
    for header in ("device.hpp", "detail/global_reduce.hpp"):
        text = (ROOT / "include/ferry" / header).read_text()
        public += re.sub(r"namespace (\w*detail) \{.*?// namespace \1", "", text, flags=re.DOTALL)
    declared = set(re.findall(r"^FERRY_HD [^(]*?(\w+)\(", public, re.MULTILINE))
    called = set(re.findall(r"device::(\w+)", (ROOT / "tests/nvidia/user_kernel.cu").read_text()))
    assert declared > {"put", "global_reduce"}
    assert declared <= called


def plant(folder, instruction, architecture):
    source = folder / "planted.cu"
    source.write_text(f'__global__ void planted() {{ asm volatile("{instruction}"); }}\n')
    return compile_object(BUILD_NVCC, source, folder, f"-arch={architecture}")


def test_an_illegal_instruction_is_caught(tmp_path):
    """Toolkits from 12.8 to 13.0 assemble it, and the others refuse."""
    with pytest.raises(Refused, match=r"Illegal instruction|ptxas.*(error|fatal)"):
        read_kernels(plant(tmp_path, "fence.acquire.sys;", "sm_80"))


def test_a_missing_architecture_is_caught(tmp_path):
    with pytest.raises(AssertionError, match=r"lacks .*sm_90a"):
        check_binary(plant(tmp_path, "fence.acq_rel.sys;", "sm_80"), BUILD_NVCC)
