"""The ABI against its baseline, and what the comparison notices."""

import os
import re
import shutil
import sys

import pytest
from commands import ROOT, attempt, require, run

BASELINE = ROOT / "abi/baseline.xml"


def compare(*options):
    require("abidw", "abidiff")
    return attempt(sys.executable, ROOT / "abi/check.py", *options)


def test_abi_matches_the_baseline(build):
    result = compare("--library", build / "lib/libferry.so")
    assert result.returncode == 0, result.stdout


def test_baseline_has_no_paths():
    assert not re.findall(r"='[^']*/[^']*'", BASELINE.read_text())


class Draft:
    """A copy of the headers to change, with a baseline of its own."""

    def __init__(self, folder):
        self.folder = folder
        shutil.copytree(ROOT / "include", folder / "include")
        shutil.copy(ROOT / "runtime/exports.map", folder)
        assert self.compare("--renew").returncode == 0

    def replace(self, old, new):
        files = (self.folder / "include/ferry/ferry.h", self.folder / "exports.map")
        (file,) = (file for file in files if old in file.read_text())
        file.write_text(file.read_text().replace(old, new, 1))

    def compare(self, *options, extra=(), soname="libferry.so.0"):
        """With a library that exports what the headers declare."""
        headers = "".join(path.read_text() for path in self.folder.glob("include/ferry/*.h"))
        names = [*re.findall(r"\nFERRY_API [^(]*?(\w+)\(", headers), *extra]
        (self.folder / "stubs.c").write_text("".join(f"void {n}(void) {{}}\n" for n in names))
        link = f"-Wl,-soname,{soname},--version-script=exports.map"
        run(os.environ.get("CC", "cc"), "-shared", link, "stubs.c", "-o", "lib.so", cwd=self.folder)
        paths = {"library": "lib.so", "include": "include", "baseline": "baseline.xml"}
        return compare(
            *(f"--{name}={self.folder / path}" for name, path in paths.items()), *options
        )


@pytest.fixture(scope="module")
def pristine(tmp_path_factory):
    return Draft(tmp_path_factory.mktemp("abi"))


@pytest.fixture
def draft(pristine, tmp_path):
    original = pristine.folder
    pristine.folder = shutil.copytree(original, tmp_path / "draft")
    yield pristine
    pristine.folder = original


@pytest.mark.parametrize(
    ("old", "new", "named"),
    [
        ("int64_t m;\n  int64_t n;", "int64_t n;\n  int64_t m;", "ferry_gemm_args"),
        ("int64_t chunk_bytes;", "int32_t chunk_bytes;", "chunk_bytes"),
        ("FERRY_MOVER_LOAD = 3", "FERRY_MOVER_LOAD = 7", "FERRY_MOVER_LOAD"),
        ("FERRY_MAX_RANKS 64", "FERRY_MAX_RANKS 32", "FERRY_MAX_RANKS"),
        ("ferry_split(int64_t total", "ferry_split(int32_t total", "ferry_split"),
        ("FERRY_API const char* ferry_version(void);", "", "ferry_version"),
        ("FERRY_0.1 {", "FERRY_0.2 {", "FERRY_0_1"),
        ("int32_t k_slices;", "int32_t slices;", "k_slices"),
        ("} ferry_route;", "} ferry_path;", "ferry_route"),
    ],
    ids=[
        "order",
        "field",
        "enum",
        "constant",
        "parameter",
        "function",
        "version",
        "field name",
        "typedef",
    ],
)
def test_breaks_are_caught(draft, old, new, named):
    draft.replace(old, new)
    result = draft.compare()
    assert (result.returncode, named in result.stdout) == (1, True), result.stdout


def test_other_soname_is_caught(draft):
    assert draft.compare(soname="libferry.so.1").returncode == 1


def test_undeclared_export_is_caught(draft):
    result = draft.compare(extra=["ferry_internal"])
    assert (result.returncode, "ferry_internal" in result.stdout) == (1, True)


def test_new_function_is_accepted(draft):
    draft.replace("/* ---- World ---- */", "FERRY_API int ferry_novelty(int x);")
    result = draft.compare()
    assert result.returncode == 0, result.stdout


@pytest.mark.parametrize(
    ("old", "new"),
    [
        ("} ferry_gemm_args;", "  int64_t novelty;\n} ferry_gemm_args;"),
        ("FERRY_LAYOUT_KN = 1", "FERRY_LAYOUT_KN = 1, novelty = 2"),
    ],
    ids=["field", "enumerator"],
)
def test_addition_is_accepted_by_renewing(draft, old, new):
    draft.replace(old, new)
    assert draft.compare().returncode == 1
    assert "novelty" in draft.compare("--renew").stdout
    assert draft.compare().returncode == 0
