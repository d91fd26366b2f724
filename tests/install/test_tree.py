"""A tree that was installed and moved, and the programs that are built on it."""

import os
import re
import shlex

import pytest
from commands import CMAKE, ROOT, SMALL_RUN, attempt, check_ag_gemm, require, run


@pytest.fixture
def libdir(prefix):
    return next(prefix.rglob("libferry.so")).parent


def dynamic(binary, tag):
    return re.findall(rf"^\s*{tag}\s+(\S+)", run("objdump", "-p", binary), re.MULTILINE)


def test_find_package(prefix, consumer):
    options = ("-DWAY=package", "-DWITH_CXX=ON", f"-DCMAKE_PREFIX_PATH={prefix}")
    run(CMAKE, "-B", "out", *options, "-DWANTED_VERSION=0.1", cwd=consumer)
    run(CMAKE, "--build", "out", cwd=consumer)
    check_ag_gemm(consumer / "out/ag_gemm")
    run(consumer / "out/signal")

    newer = attempt(CMAKE, "-B", "out", "-DWANTED_VERSION=99", cwd=consumer)
    assert newer.returncode != 0
    assert 'requested version "99"' in " ".join(newer.stdout.split())


def test_pkg_config(libdir, consumer):
    require("pkg-config")
    env = {"PKG_CONFIG_PATH": libdir / "pkgconfig"}
    flags = shlex.split(run("pkg-config", "--cflags", "--libs", "ferry >= 0.1", env=env))
    rpath = "-Wl,-rpath," + run("pkg-config", "--variable=libdir", "ferry", env=env).strip()
    compiler = (os.environ.get("CC", "cc"), "-std=c99", "-pedantic-errors")
    run(*compiler, "ag_gemm.c", *flags, rpath, "-o", "ag_gemm", cwd=consumer)
    check_ag_gemm(consumer / "ag_gemm")


def test_command_uses_the_library_beside_it(prefix):
    assert re.search(rf"libferry\.so\.0 => {prefix}/", run("ldd", prefix / "bin/ferry"))
    run(prefix / "bin/ferry", *SMALL_RUN)


def test_every_header_and_module_is_there(prefix, libdir):
    def names(folder, pattern):
        return sorted(path.relative_to(folder) for path in folder.rglob(pattern))

    assert names(prefix / "include", "*") == names(ROOT / "include", "*")
    modules = [f"libferry-{name}.so" for name in os.environ.get("FERRY_MODULES", "host").split()]
    assert {path.name for path in libdir.glob("libferry-*.so")} >= set(modules)


def test_nothing_names_the_build(build, prefix, libdir):
    texts = [path.read_text() for end in ("pc", "cmake") for path in prefix.rglob(f"*.{end}")]
    for binary in (prefix / "bin/ferry", *libdir.glob("*.so")):
        texts += dynamic(binary, "R(?:UN)?PATH")
    for place in (build, ROOT, prefix.parent, "/.cache/", "/stubs"):
        assert not [text for text in texts if str(place) in text]


def test_library_needs_little(libdir):
    assert dynamic(libdir / "libferry.so", "SONAME") == ["libferry.so.0"]
    needed = {name.partition(".so")[0] for name in dynamic(libdir / "libferry.so", "NEEDED")}
    runtimes = {"libc", "libdl", "libgcc_s", "libm", "libpthread", "libstdc++"}
    assert {name for name in needed - runtimes if not name.startswith("ld-")} <= {
        "libexpat",
        "libfmt",
        "libhwloc",
    }


def test_no_module_links_a_vendors_gemm(libdir):
    modules = list(libdir.glob("libferry-*.so"))
    assert modules
    needed = [name for module in modules for name in dynamic(module, "NEEDED")]
    assert not [name for name in needed if re.search("(cu|roc|hip)blas", name)]
