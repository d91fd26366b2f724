"""ferry run: each fused operation, with each mover, against NumPy."""

import itertools
import json

import numpy as np
import pytest
from tensors import load, normal, relative_error, rounded, save

OPERATIONS = ["ag-gemm", "ag-gemm --shard k", "gemm-ag", "gemm-rs", "gemm-ar"]
OPERATIONS += ["gemm-a2a", "a2a-gemm"]
MOVERS = ["--mover engine", "--issuer kernel", "--mover cu", "--mover load"]
RINGS = ["--route ring --mover engine", "--route ring --mover cu"]
SMALL = ("-m", 70, "-n", 50, "-k", 40)


def small_integers(rows, columns, seed):
    return np.clip(np.rint(normal(rows, columns, seed)), -1, 1)


def sum_of_rounded_products(a, b, ranks, dtype):
    total = np.zeros((len(a), len(b)), np.float32)
    for own in np.array_split(np.arange(a.shape[1]), ranks):
        total += rounded(a[:, own] @ b[:, own].T, dtype).astype(np.float32)
    return rounded(total, dtype)


@pytest.mark.parametrize(
    ("operation", "way"),
    [
        *(way for way in itertools.product(OPERATIONS, MOVERS) if way != ("gemm-a2a", MOVERS[3])),
        *itertools.product(OPERATIONS[:2], RINGS),
        ("ag-gemm --shard k", "--direction pull"),
        ("gemm-ar", "--form one-stage"),
        ("gemm-ar", "--form two-stage"),
        ("gemm-ag", "--mover cu --mover-units 1"),
    ],
)
def test_each_way_is_exact_and_reported(ferry, backend, tmp_path, operation, way):
    a, b = small_integers(131, 200, 1), small_integers(77, 200, 2)
    options = way.split()
    c, report = ferry.multiply(
        operation, tmp_path, a, b, "--backend", backend, "--ranks", 3, *options
    )
    assert np.array_equal(c, a @ b.T)
    assert report["operation"] == operation.split()[0]
    for option, value in zip(options[::2], options[1::2], strict=True):
        assert str(report[option[2:].replace("-", "_")]) == value
    if backend == "host" or report["mover"] != "engine":
        assert report["carried_by"] == ("engine" if report["mover"] == "engine" else "cu")


@pytest.mark.parametrize(
    ("operation", "way"), [("ag-gemm", "--gemm vendor"), ("gemm-ar", "--set gemm_kernels=0")]
)
def test_the_vendors_gemm(ferry, backend, tmp_path, operation, way):
    options = ("--backend", backend, "--ranks", 3, *way.split())
    probe = ferry("run", operation, *SMALL, *options, "--repeats", 1)
    if backend != "host" and "GEMM is unavailable: on rank" in probe.stderr:
        pytest.skip(probe.stderr.strip())
    assert "the vendor's GEMM" in probe.stdout, probe.stderr
    a, b = small_integers(131, 200, 1), small_integers(77, 200, 2)
    c, report = ferry.multiply(operation, tmp_path, a, b, *options)
    assert np.array_equal(c, a @ b.T)
    assert report["gemm"] == "vendor"


def test_a_plan_with_the_vendors_gemm_covers_every_row(ferry):
    plan = ferry.json("plan", "ag-gemm", "--gemm", "vendor", "--chunk-bytes", 1 << 19)
    calls = [step for step in plan["plans"][0]["stream"] if step["do"] == "multiply"]
    assert (plan["ok"], plan["gemm"]) == (True, "vendor")
    assert [(call["row"], call["rows"]) for call in calls] == [(0, 512), (512, 256), (768, 256)]
    assert "mover load" in ferry.error("plan", "gemm-rs", "--gemm", "vendor", "--mover", "load")
    assert "--gemm is for a GEMM" in ferry.error("plan", "all-reduce", "--gemm", "vendor")


@pytest.mark.parametrize("operation", OPERATIONS[1:])
@pytest.mark.parametrize(
    ("m", "n", "k", "options"),
    [
        (1, 1, 1, "--ranks 1"),
        (2, 3, 3, "--ranks 4"),
        (67, 45, 131, "--ranks 3 --b-layout kn --threads"),
    ],
)
def test_uneven_shapes(ferry, backend, tmp_path, operation, m, n, k, options):
    a, b = small_integers(m, k, 1), small_integers(n, k, 2)
    stored = b.T if "kn" in options else b
    c, _ = ferry.multiply(operation, tmp_path, a, stored, "--backend", backend, *options.split())
    assert np.array_equal(c, a @ b.T)


@pytest.mark.parametrize(
    ("operation", "shard", "elements"),
    [
        ("ag-gemm", "m", 2 * 60 * 30),
        ("ag-gemm-k", "k", 2 * 60 * 30),
        ("gemm-ag", "m", 2 * 60 * 90),
        ("gemm-rs", "k", 2 * 60 * 90),
        ("gemm-a2a", "m", 6 * 20 * 30),
        ("a2a-gemm", "k", 6 * 20 * 10),
    ],
)
def test_the_report_has_the_split_and_what_crossed(ferry, operation, shard, elements):
    shape = ("--ranks", 3, "-m", 60, "-n", 90, "-k", 30)
    report = ferry.json("run", operation, *shape, "--backend", "host", "--repeats", 0)
    assert report["operation"] == operation.removesuffix("-k")
    assert (report["shard"], report["bytes_moved"]) == (shard, 2 * elements)


@pytest.mark.parametrize(("operation", "dtype"), [("gemm-rs", "BF16"), ("gemm-ar", "F16")])
def test_each_product_is_rounded_once_before_the_sum(ferry, backend, tmp_path, operation, dtype):
    # fp32 holds these products exactly, but 16 bits do not.
    a, b = np.rint(30 * normal(40, 100)), np.rint(8 * normal(50, 100))
    options = ("--backend", backend, "--ranks", 3)
    c, report = ferry.multiply(operation, tmp_path, a, b, *options, dtype=dtype)
    assert np.array_equal(c, sum_of_rounded_products(a, b, 3, dtype))
    assert report["relative_error"] == pytest.approx(relative_error(c, a @ b.T), rel=1e-6)


def test_a_sum_that_overflows_is_infinite(ferry, backend, tmp_path):
    a, b = np.array([[300, 1], [-200, -200], [1, 1]]), np.full((1, 2), 300)
    c, report = ferry.multiply("gemm-ar", tmp_path, a, b, "--backend", backend, dtype="F16")
    assert list(c[:, 0]) == [np.inf, -np.inf, 600]
    assert report["non_finite"] == 2


@pytest.mark.parametrize(
    ("operation", "dtype", "row", "factor"),
    [
        *((name, "F16", [300, -300], 300) for name in ("gemm-rs", "gemm-ar")),
        *((name, "F16", [300, -100], 300) for name in ("gemm-rs", "gemm-ar")),
        *((name, "BF16", [1e30, -1e30], 1e30) for name in OPERATIONS),
    ],
)
def test_overflow_on_the_way_fails(ferry, backend, tmp_path, operation, dtype, row, factor):
    """The true product is finite."""
    a, b = np.tile(row, (4, 1)), np.full((2, 2), factor)
    path, out = save(tmp_path / "in", a=(a, dtype), b=(b, dtype)), tmp_path / "c"
    options = ("--backend", backend, "--a", f"{path}:a", "--b", f"{path}:b", "--out", out, "--json")
    result = ferry("run", *operation.split(), *options, "--repeats", 0)
    if result.returncode == 0:  # matrix units may add a step's terms before they round
        assert (backend != "host", dtype) == (True, "BF16")
        assert np.isfinite(load(out, "c")[0]).all()
    else:
        assert (result.returncode, json.loads(result.stdout)["ok"]) == (1, False)
        assert "wrong result" in result.stderr
        assert not out.exists()


@pytest.mark.parametrize(
    ("operation", "way"),
    [*zip(OPERATIONS[1:], itertools.cycle(MOVERS)), ("ag-gemm", "--mover load")],
)
def test_timings(ferry, backend, operation, way):
    options = (*operation.split(), *way.split(), "--backend", backend, "--repeats", 3, *SMALL)
    report = ferry.json("run", *options)
    assert list(report["seconds"]) == ["overlapped", "serial", "transfer", "gemm"]
    assert min(report["seconds"].values()) > 0
    assert report["hidden"] is None or 0 <= report["hidden"] <= 1


@pytest.mark.parametrize(
    ("operation", "mover"),
    [*((name, "engine") for name in OPERATIONS[1:]), ("ag-gemm", "cu"), ("gemm-rs", "load")],
)
def test_trace(ferry, backend, tmp_path, operation, mover):
    trace = tmp_path / "trace.json"
    options = (*operation.split(), "--mover", mover, "--backend", backend, "--trace", trace)
    report = ferry.json("run", *options, "-m", 512, "-n", 512, "-k", 128, "--repeats", 0)
    events = [e for e in json.loads(trace.read_text())["traceEvents"] if e["ph"] == "X"]
    halved = operation in ("ag-gemm", "gemm-ag", "gemm-a2a", "a2a-gemm")
    for pid in (1, 2):
        kinds = [e["cat"] for e in events if e["pid"] == pid]
        assert kinds.count("tile") >= 512 * 512 // (1 + halved) // np.prod(report["tile"])
        assert ("copy" in kinds) == (mover == "engine")


@pytest.mark.parametrize("operation", OPERATIONS[1:])
def test_wrong_result_names_its_rank(ferry, broken_library, operation):
    run = ("run", *operation.split(), "--backend", "host", "--ranks", 3, "--repeats", 0, *SMALL)
    assert "on rank 1: C[0, 0]" in ferry.error(*run, status=1, env=broken_library)


def test_ranks_that_hold_all_of_c_must_agree_and_be_right(ferry, broken_library):
    # The last bit of the first element is within the bound.
    run = ("run", "gemm-ar", "--backend", "host", "--ranks", 3, "--repeats", 0, *SMALL)
    one_rank = {**broken_library, "FERRY_BROKEN_BIT": "0"}
    assert "rank 1 differ" in ferry.error(*run, status=1, env=one_rank)
    all_ranks = {**broken_library, "FERRY_BROKEN_RANKS": "all"}
    assert "C[0, 0]" in ferry.error(*run, status=1, env=all_ranks)


@pytest.mark.parametrize("shard", ["m", "k"])
def test_swiglu(ferry, backend, tmp_path, shard):
    a, gate, up = (
        rounded(normal(rows, 40, seed=rows + i), "BF16") for i, rows in enumerate([9, 13, 13])
    )
    weights = save(tmp_path / "up.safetensors", up=(up, "BF16"))
    options = ("--swiglu", "--up", f"{weights}:up", "--shard", shard, "--backend", backend)
    c, report = ferry.multiply("ag-gemm", tmp_path, a, gate, *options, "--ranks", 3)
    g, u = (a.astype(np.float64) @ weight.T for weight in (gate, up))
    np.testing.assert_allclose(c, g / (1 + np.exp(-g)) * u, rtol=2**-8, atol=1e-5)
    assert (report["swiglu"], report["check"]) == (True, "exact")


def test_swiglu_is_planned_with_a_tile_that_has_it(ferry):
    options = ("plan", "ag-gemm", "--machine", "h100", "--swiglu")
    assert ferry.json(*options, "--tile", "128x256")["tile_n"] == 256
    assert "no kernel with a 128x80 tile and SwiGLU" in ferry.error(*options, "--tile", "128x80")


def test_refusals_of_swiglu(ferry, tmp_path):
    file = save(tmp_path / "w.safetensors", gate=(normal(4, 8), "BF16"), up=(normal(5, 8), "BF16"))
    for options, cause in [
        (("gemm-rs", "--swiglu"), "--swiglu is for ag-gemm"),
        (("ag-gemm", "--swiglu", "--b-layout", "kn"), "--swiglu needs --b-layout nk"),
        (("ag-gemm", "--up", f"{file}:up"), "--up needs --swiglu"),
        (("ag-gemm", "--swiglu", "--b", f"{file}:gate", "--up", f"{file}:up"), "but up is [5, 8]"),
    ]:
        assert cause in ferry.error("run", *options)
