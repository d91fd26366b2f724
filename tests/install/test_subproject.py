"""Ferry inside a C project's build, where the tests' and the tools' libraries cannot be found."""

from pathlib import Path

import pytest
from commands import CMAKE, ROOT, check_ag_gemm, run

ABSENT = ("GTest", "benchmark", "CLI11")


@pytest.mark.parametrize("way", ["subdirectory", "fetch"])
def test_subproject(build, consumer, way):
    out = consumer / "out"
    options = [f"-DCMAKE_DISABLE_FIND_PACKAGE_{name}=ON" for name in ABSENT]
    options += [f"-DFERRY_{name}=OFF" for name in ("CUDA", "ROCM", "MPI")]
    options += [f"-DCMAKE_CXX_COMPILER_LAUNCHER={Path(__file__).parent / 'reuse_object.sh'}"]
    if way == "fetch":
        options += ["-DCMAKE_BUILD_TYPE=Debug"]
    run(CMAKE, "-S", consumer, "-B", out, f"-DWAY={way}", f"-DCHECKOUT={ROOT}", *options)
    run(CMAKE, "--build", out, env={"FERRY_BUILD": build, "FERRY_SUBPROJECT": out / "ferry"})
    check_ag_gemm(out / "ag_gemm")

    run(CMAKE, "--install", out, "--prefix", consumer / "installed")
    for stray in ("installed", "out/compile_commands.json", "out/CPackConfig.cmake"):
        assert not (consumer / stray).exists()
