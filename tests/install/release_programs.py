"""Builds the release's programs, with its headers, on the library under test."""

import os
import re
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from commands import run

# The device examples, and what each prints once it has checked its results.
EXAMPLES = {
    "gather_gemm": "C is right on every rank\n",
    "producer": "Every chunk arrived on every rank\n",
}


def link(release, build, program, *command):
    """The command may be nvcc's, which has no -Wl."""
    library = (f"-L{build}/lib", "-lferry", "-Xlinker", "-rpath", "-Xlinker", build / "lib")
    run(*command, f"-I{release}/include", *library, "-lpthread", "-o", program)
    assert f"libferry.so.0 => {build}/lib/" in run("ldd", program)
    return program


def link_example(release, build, folder, name, backend, *compiler):
    examples = release / "examples"
    options = ("-std=c++17", f"-I{examples / backend}", examples / f"{name}.cpp")
    return link(release, build, folder / name, *compiler, *options)


def link_c_example(release, build, folder, backend, *compiler):
    """The function of docs/c-api.md, with another back end and a rendezvous of its own."""
    text = (release / "docs/c-api.md").read_text()
    function = re.search(r"^```c\n(.*?)^```", text, re.DOTALL | re.MULTILINE)[1]
    for old, new in (("cuda", backend), ("my-job", f"release-{os.getpid()}")):
        assert function.count(f'"{old}"') == 1
        function = function.replace(f'"{old}"', f'"{new}"')
    (folder / "multiply.c").write_text(function)
    sources = (folder / "multiply.c", Path(__file__).parent / "call_multiply.c")
    return link(release, build, folder / "multiply", *compiler, *sources)


def check_c_example(program):
    with ThreadPoolExecutor(2) as pool:
        outputs = list(pool.map(lambda rank: run(program, rank, 2), range(2)))
    assert outputs == ["0 wrong\n"] * 2
