"""The release's programs, built with its headers, run on this library's host back end."""

import os

import pytest
from commands import check_ag_gemm, run
from release_programs import EXAMPLES, check_c_example, link, link_c_example, link_example

CC = (os.environ.get("CC", "cc"), "-std=c99")
CXX = os.environ.get("CXX", "c++")


def test_c_example(release, build, tmp_path):
    check_c_example(link_c_example(release, build, tmp_path, "host", *CC))


def test_consumer(release, build, tmp_path):
    consumer = release / "tests/install/consumer"
    check_ag_gemm(link(release, build, tmp_path / "ag_gemm", *CC, consumer / "ag_gemm.c"))
    run(link(release, build, tmp_path / "signal", CXX, "-std=c++17", consumer / "signal.cpp"))


@pytest.mark.parametrize("name", EXAMPLES)
def test_device_example(release, build, tmp_path, name):
    assert run(link_example(release, build, tmp_path, name, "host", CXX)) == EXAMPLES[name]
