"""ferry run: its results, its report and the files that it writes."""

import itertools
import json
import os
import resource

import numpy as np
import pytest
from tensors import load, normal, relative_error, rounded, save

AG_GEMM = ("run", "ag-gemm", "--mover", "engine")
HOST = (*AG_GEMM, "--backend", "host")
SMALL = ("-m", 70, "-n", 50, "-k", 40)


@pytest.mark.parametrize(
    ("m", "n", "k", "options"),
    [
        (1, 1, 1, "--ranks 1"),
        (2, 3, 5, "--ranks 4"),
        (131, 77, 65, "--ranks 3 --threads"),
        (131, 77, 64, "--ranks 3 --b-layout kn"),
        (300, 200, 256, "--ranks 4 --route ring"),
        (300, 200, 256, "--ranks 2 --direction pull --chunk-bytes 16384 --k-slices 2 --group-m 3"),
        (1100, 1031, 16, "--ranks 2 --mover engine --shard m"),
    ],
)
def test_result_is_exact_for_small_integers(ferry, backend, tmp_path, m, n, k, options):
    a, b = (np.clip(np.rint(x), -1, 1) for x in (normal(m, k, 1), normal(n, k, 2)))
    stored_b = b.T if "kn" in options else b
    c, report = ferry.multiply(
        "ag-gemm", tmp_path, a, stored_b, "--backend", backend, *options.split()
    )
    assert np.array_equal(c, a @ b.T)
    assert (report["m"], report["n"], report["k"], report["relative_error"]) == (m, n, k, 0)
    assert report["route"] == ("ring" if "ring" in options else "direct")


@pytest.mark.parametrize("dtype", ["BF16", "F16"])
def test_reported_error_is_the_true_one(ferry, backend, tmp_path, dtype):
    a, b = rounded(normal(100, 300), dtype), rounded(normal(90, 300), dtype)
    c, report = ferry.multiply("ag-gemm", tmp_path, a, b, "--backend", backend, dtype=dtype)
    assert report["relative_error"] == pytest.approx(relative_error(c, a @ b.T), rel=1e-6)


def test_non_finite_values_pass_through(ferry, backend, tmp_path):
    a, b = np.ones((6, 8)), np.ones((5, 8))
    a[1, 2], a[4] = np.nan, 60000
    c, report = ferry.multiply("ag-gemm", tmp_path, a, b, "--backend", backend, dtype="F16")
    assert np.array_equal(c[:, 0], [8, np.nan, 8, 8, np.inf, 8], equal_nan=True)
    assert (report["ok"], report["non_finite"]) == (True, 10)


def test_default_table(ferry):
    table = ferry.ok("run", "ag-gemm", "--backend", "host")
    for words in ("overlapped", "serial", "transfer hidden", "carried by", ": ok", "on the CPU"):
        assert words in table


def test_json(ferry, backend):
    report = ferry.json(*AG_GEMM, "--backend", backend, "--ranks", 3, "--repeats", 3, *SMALL)
    assert (report["ok"], report["backend"], report["ranks"]) == (True, backend, 3)
    assert (report["mover"], report["repeats"]) == ("engine", 3)
    assert report["carried_by"] in (["engine"] if backend == "host" else ["engine", "cu"])
    assert min(report["seconds"].values()) > 0
    assert report["hidden"] is None or 0 <= report["hidden"] <= 1
    assert bool(report["notes"]) == (report["devices"] < 3)


def test_hostile_engine(ferry):
    assert ferry.json(*HOST, *SMALL, "--ranks", 4, "--set", "hostile=7", "--repeats", 2)["ok"]


def test_seed_decides_the_inputs_whatever_the_ranks(ferry, tmp_path):
    def result(seed, ranks):
        out = tmp_path / "c"
        ferry.ok(*HOST, *SMALL, "--seed", seed, "--ranks", ranks, "--repeats", 0, "--out", out)
        return load(out, "c")[0]

    assert relative_error(result(1, 2), result(1, 3)) < 4e-3
    assert relative_error(result(1, 2), result(2, 2)) > 1


def test_trace(ferry, backend, tmp_path):
    trace = tmp_path / "trace.json"
    shape = ("-m", 768, "-n", 768, "-k", 128, "--ranks", 3, "--repeats", 0)
    report = ferry.json(*AG_GEMM, "--backend", backend, *shape, "--trace", trace)
    events = json.loads(trace.read_text())["traceEvents"]
    ranks = {e["args"]["name"]: e["pid"] for e in events if e["name"] == "process_name"}
    assert list(ranks) == ["rank 0", "rank 1", "rank 2"]

    slices = sorted((e for e in events if e["ph"] == "X"), key=lambda e: (e["tid"], e["ts"]))
    for pid in ranks.values():
        own = [e for e in slices if e["pid"] == pid]
        assert {"copy", "tile"} <= {e["cat"] for e in own} <= {"copy", "wait", "tile"}
        tiles = [(e["args"]["row"], e["args"]["column"]) for e in own if e["cat"] == "tile"]
        rows, columns = report["tile"]
        assert sorted(tiles) == list(itertools.product(range(0, 768, rows), range(0, 256, columns)))
    for one, following in itertools.pairwise(slices):
        assert one["tid"] != following["tid"] or one["ts"] + one["dur"] < following["ts"] + 1e-4


def test_wrong_result_is_reported_and_not_saved(ferry, tmp_path, broken_library):
    out = tmp_path / "c"
    out.write_text("precious")
    result = ferry(*HOST, *SMALL, "--json", "--out", out, env=broken_library)
    assert result.returncode == 1
    assert result.stderr.startswith("ferry: wrong result on rank 1: C[0, 0]")
    assert json.loads(result.stdout)["ok"] is False
    assert out.read_text() == "precious"


def test_failed_run_leaves_the_output_whole(ferry, tmp_path):
    out = tmp_path / "c"
    out.write_text("precious")
    result = ferry(*HOST, *SMALL, "--json", "--out", out, "--set", "fail_after=1", "--timeout", 5)
    assert (result.returncode, result.stderr.count("\n")) == (1, 1)
    assert json.loads(result.stdout)["ok"] is False
    assert (os.listdir(tmp_path), out.read_text()) == (["c"], "precious")


def test_output_follows_a_link_and_keeps_permissions(ferry, tmp_path):
    target, link = tmp_path / "target", tmp_path / "link"
    target.write_text("old")
    target.chmod(0o600)
    link.symlink_to("target")
    ferry.ok(*HOST, *SMALL, "--repeats", 0, "--out", link)
    assert link.is_symlink()
    assert load(target, "c")[0].shape == (70, 50)
    assert target.stat().st_mode & 0o777 == 0o600


def test_a_new_output_has_the_permissions_of_the_umask(ferry, tmp_path):
    ferry.ok(*HOST, *SMALL, "--repeats", 0, "--out", "c", cwd=tmp_path, umask=0o027)
    assert os.listdir(tmp_path) == ["c"]
    assert (tmp_path / "c").stat().st_mode & 0o777 == 0o640


@pytest.mark.parametrize("option", ["--out", "--trace"])
@pytest.mark.parametrize(("path", "cause"), [("no/c", "No such file"), (".", "Is a directory")])
def test_unwritable_output_fails_before_the_run(ferry, tmp_path, option, path, cause):
    assert cause in ferry.error(*HOST, "--set", "fail_after=0", option, tmp_path / path)


def test_output_never_replaces_an_input(ferry, tmp_path):
    inputs = save(tmp_path / "in", w=(normal(4, 4), "BF16"))
    before = inputs.read_bytes()
    assert "would replace" in ferry.error(*HOST, "--b", "in:w", "--out", inputs, cwd=tmp_path)
    assert inputs.read_bytes() == before


def test_size_past_a_memory_cap_is_refused(ferry):
    def cap():
        resource.setrlimit(resource.RLIMIT_DATA, (1 << 30, 1 << 30))

    assert "there is 1.0 GiB" in ferry.error(*HOST, "-m", 1 << 17, preexec_fn=cap)
