"""Finds NVIDIA's compilers and disassemblers, and reads binaries with them.

There are two toolkits: the build's, and the newest, which tools/test.sh --all installs.
"""

import os
import re
import subprocess
import tempfile
from collections import defaultdict
from pathlib import Path

import pytest

ROOT = Path(__file__).resolve().parents[2]
CACHE = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache")
NEWEST = Path(os.environ.get("FERRY_NEWEST_CUDA", CACHE / "ferry/cuda/toolkit")) / "bin"
BUILD_NVCC = Path(os.environ["CUDACXX"])
PTX = "PTX"  # code that a driver can compile for GPUs of the future
# What nvdisasm says of legal code: of each binary of CUDA 12, and where ptxas shares a piece of
# code among several callers, which return through a register.
REMARKS = re.compile("switching to Old format|Indirect branch address must go via symbolic table")


class Refused(AssertionError):
    """One of NVIDIA's programs failed or warned."""


def run(*command):
    result = subprocess.run(command, capture_output=True, text=True, check=False)
    complaints = [line for line in result.stderr.splitlines() if line and not REMARKS.search(line)]
    if result.returncode != 0 or complaints:
        raise Refused(f"{' '.join(map(str, command))}\n{result.stderr}")
    return result.stdout


def find(program, folders):
    for folder in folders:
        if (folder / program).is_file():
            return folder / program
    places = " or ".join(map(str, folders))
    pytest.skip(f"there is no {program} in {places}; tools/test.sh --all installs it")


def newest(program):
    return find(program, [NEWEST])


def reader(program):
    return find(program, [NEWEST, BUILD_NVCC.resolve().parent])


def compile_object(nvcc, source, folder, *options):
    output = folder / f"{source.stem}.o"
    run(nvcc, "-c", "-O3", f"-I{ROOT}", f"-I{ROOT}/include", *options, source, "-o", output)
    return output


def disassemble(cubin):
    """Returns its architecture and its kernels' names. nvdisasm fails on an illegal instruction."""
    text = run(reader("nvdisasm"), "--print-code", "--no-dataflow", cubin)
    (architecture,) = set(re.findall(r"(?:\.target\s+sm_|EF_CUDA_SM)(\d+a?)\b", text))
    if "EF_CUDA_ACCELERATORS" in text:  # as the old format marks the "a"
        architecture = architecture.rstrip("a") + "a"
    return f"sm_{architecture}", re.findall(r"\.other\s+(\S+),.*STO_CUDA_ENTRY", text)


def extract(binary, kind, folder):
    """Writes each of the binary's files of that kind, elf or ptx, into the folder."""
    command = (reader("cuobjdump"), f"--extract-{kind}", "all", binary)
    subprocess.run(
        command, cwd=folder, capture_output=True, check=True
    )  # it warns if it finds none
    return sorted(Path(folder).glob("*.cubin" if kind == "elf" else "*.ptx"))


def read_kernels(binary):
    """Disassembles all its machine code. Returns {kernel: the architectures that it has}."""
    kernels = defaultdict(set)
    with tempfile.TemporaryDirectory() as folder:
        for architecture, names in map(disassemble, extract(binary, "elf", folder)):
            for name in names:
                kernels[name].add(architecture)
        for text in map(Path.read_text, extract(binary, "ptx", folder)):
            if re.search(r"^\.target sm_\d+\b", text, re.MULTILINE):
                for name in re.findall(r"\.entry (\w+)", text):
                    kernels[name].add(PTX)
    assert kernels, f"{binary} has no kernel"
    return kernels


def check_binary(binary, nvcc):
    """Its code is legal, and each kernel but Hopper's GEMMs is there for all that nvcc knows."""
    known = {"sm_80", "sm_90a", PTX, *run(nvcc, "--list-gpu-code").split()}
    everywhere = {"sm_80", "sm_90a", "sm_100", "sm_120", PTX} & known
    kernels = read_kernels(binary)
    for name, found in kernels.items():
        wanted = {"sm_90a"} if re.search(r"\d(tma|unaligned)_gemmI", name) else everywhere
        assert wanted <= found, f"{name} lacks {', '.join(sorted(wanted - found))}"
    return kernels
