"""Fixtures for the tests of the installed Ferry. FERRY_BUILD names the build; CTest sets it."""

import os
import shutil
from pathlib import Path

import pytest
from commands import CMAKE, ROOT, attempt, require, run

RELEASE = "4cab5ccba3acfe4e463e2094c45c61d88ce229ed"


@pytest.fixture(scope="session")
def build():
    return Path(os.environ.get("FERRY_BUILD", ROOT / "build")).resolve()


@pytest.fixture(scope="session")
def prefix(build, tmp_path_factory):
    """A tree that was installed and then moved."""
    folder = tmp_path_factory.mktemp("tree")
    run(CMAKE, "--install", build, "--prefix", folder / "installed")
    return (folder / "installed").rename(folder / "moved")


@pytest.fixture
def consumer(tmp_path):
    """A user's project, outside the checkout."""
    return shutil.copytree(Path(__file__).parent / "consumer", tmp_path / "consumer")


@pytest.fixture(scope="session")
def release(tmp_path_factory):
    """The files of release 0.1: from the folder that FERRY_RELEASE names, or from git's history."""
    if given := os.environ.get("FERRY_RELEASE"):
        return ROOT / given
    require("git")
    if attempt("git", "cat-file", "-e", RELEASE, cwd=ROOT).returncode != 0:
        pytest.skip(f"git has no commit {RELEASE}; FERRY_RELEASE can name an unpacked copy")
    folder = tmp_path_factory.mktemp("release")
    run("git", "archive", "--output", folder / "files.tar", RELEASE, cwd=ROOT)
    run("tar", "-xf", "files.tar", cwd=folder)
    return folder
