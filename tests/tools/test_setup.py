"""Which compiler tools/sanitize.sh and tools/fuzz.sh choose, on a PATH that has no installer."""

import os
import shlex
import shutil
import subprocess
from pathlib import Path

import pytest

SETUP = Path(__file__).resolve().parents[2] / "tools" / "setup.sh"


def add_clang(folder, name, version, runtimes=True):
    """The machine's own preprocessor, which claims to be that version of Clang."""
    resources = folder / f"{name}.resources"
    (resources / "lib" / "linux").mkdir(parents=True)
    if runtimes:
        (resources / "lib" / "linux" / "libclang_rt.asan.a").touch()
    (folder / name).write_text(
        "#!/bin/sh\n"
        f'[ "$1" = -print-resource-dir ] && echo {shlex.quote(str(resources))} && exit\n'
        f"export PATH={shlex.quote(os.environ['PATH'])}\n"
        f'exec c++ -U__clang_major__ -D__clang_major__={version} "$@"\n'
    )
    (folder / name).chmod(0o755)


def use_clang(folder, **environment):
    if not shutil.which("c++"):
        pytest.skip("there is no c++ on PATH")
    for tool in ("bash", "dirname", "nproc"):
        (folder / tool).symlink_to(shutil.which(tool))
    return subprocess.run(
        [folder / "bash", "-ec", 'source "$1"; use_clang; echo "$CXX"', "script", SETUP],
        env={"PATH": str(folder), "HOME": str(folder), **environment},
        capture_output=True,
        text=True,
        check=False,
    )


def test_a_recent_default_clang_serves(tmp_path):
    add_clang(tmp_path, "clang", 16)
    assert use_clang(tmp_path).stdout == "clang++\n"


def test_an_old_default_clang_is_passed_over(tmp_path):
    add_clang(tmp_path, "clang", 14)
    result = use_clang(tmp_path)
    assert result.returncode == 1
    assert "install what Debian calls clang-19 libclang-rt-19-dev" in result.stderr


def test_the_newest_clang_with_runtimes_is_chosen(tmp_path):
    add_clang(tmp_path, "clang-20", 20, runtimes=False)
    add_clang(tmp_path, "clang-18", 18)
    add_clang(tmp_path, "clang-16", 16)
    assert use_clang(tmp_path).stdout == "clang++-18\n"


def test_a_named_compiler_is_kept(tmp_path):
    add_clang(tmp_path, "clang-18", 18)
    assert use_clang(tmp_path, CXX="g++").stdout == "g++\n"
