"""Bad usage gives status 2 and one message that names the cause."""

import pytest

UNBUILT = "is not available in this version"


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        ("", "no subcommand"),
        ("fly", "'fly' is unknown"),
        ("tune", f"'tune' {UNBUILT}"),
        ("compare --json", f"'compare' {UNBUILT}"),
        ("run", "no operation"),
        ("run gemm", "'gemm' is unknown"),
        ("run gemm-rs", f"'gemm-rs' {UNBUILT}"),
        ("run all-reduce --dtype f32", f"'all-reduce' {UNBUILT}"),
        ("doctor --ranks 1", "from 2 to 64"),
        ("doctor --set hostile=1", "needs --backend"),
        ("doctor --report /nonexistent/report", "cannot write"),
    ],
)
def test_subcommands(ferry, arguments, cause):
    assert cause in ferry.error(*arguments.split())


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ("--shard k", f"'k' {UNBUILT}"),
        ("--mover cu", f"'cu' {UNBUILT}"),
        ("--mover load", f"'load' {UNBUILT}"),
        ("--dtype f32", "for collectives"),
        ("--dtype int8", "'int8' is unknown"),
        ("--backend tpu", "'tpu' is unknown"),
        ("--ranks 0", "--ranks is 0"),
        ("--ranks 1000000", "from 1 to 64"),
        ("-m -5", "is -5"),
        (f"-m {2**34}", "from 1 to 1073741824"),
        (f"-m {2**62}", "from 1 to 1073741824"),
        (f"-m {2**64}", "out of range"),
        (f"-m {2**30} -n {2**30} -k {2**30}", "too large"),
        ("-k 1.5", "whole number"),
        ("-k 4k", "whole number"),
        ("--tile 128", "such as 128x256"),
        ("--tile 3x5", "3x5"),
        ("--route ring --direction pull", "only pushes"),
        ("--timeout 0", "--timeout is 0"),
        ("--timeout nan", "--timeout is nan"),
        ("--repeats -1", "--repeats is -1"),
        ("--set hostile", "NAME=VALUE"),
        ("--set colour=red", "colour"),
        ("--fast", "--fast"),
        ("-m", "-m"),
    ],
)
def test_run_options(ferry, options, cause):
    assert cause in ferry.error("run", "ag-gemm", *options.split())


def test_empty_value_is_not_taken_for_an_absent_option(ferry):
    assert "--b: its value is empty" in ferry.error("run", "ag-gemm", "--b", "")


def test_help_and_version(ferry):
    assert "doctor" in ferry.ok("--help")
    assert "--b-layout" in ferry.ok("run", "--help")
    assert ferry.ok("--version").startswith("ferry ")
