"""ferry run: the plain collectives, against NumPy."""

import numpy as np
import pytest
from tensors import load, normal, rounded, save

OPERATIONS = ["all-gather", "reduce-scatter", "all-reduce", "all-to-all"]
HOST = ("--backend", "host")


def results_of(operation, inputs, dtype):
    ranks = len(inputs)
    total = inputs[0].astype(np.float32)
    for row in inputs[1:]:
        total += row.astype(np.float32)
    total = rounded(total, dtype)
    return {
        "all-gather": [inputs.ravel()] * ranks,
        "all-reduce": [total] * ranks,
        "reduce-scatter": np.array_split(total, ranks),
        "all-to-all": [part.ravel() for part in np.array_split(inputs, ranks, axis=1)],
    }[operation]


def check(ferry, folder, operation, inputs, dtype, *options):
    path = save(folder / "in.safetensors", x=(inputs, dtype))
    c, report = ferry.result(folder / "c.safetensors", operation, "--a", f"{path}:x", *options)
    expected = results_of(operation, load(path, "x")[0], dtype)
    assert (report["ranks"], report["dtype"]) == (len(inputs), dtype.lower())
    assert report["result_lengths"] == [len(row) for row in expected]
    assert c.shape == (len(inputs), len(expected[0]))
    for seen, row in zip(c, expected, strict=True):
        assert np.array_equal(seen[: len(row)], row, equal_nan=True)
        assert not seen[len(row) :].any()
    return report


@pytest.mark.parametrize("operation", OPERATIONS)
@pytest.mark.parametrize(
    ("ranks", "length", "dtype", "options"),
    [
        (1, 1, "F16", ""),
        (4, 3, "BF16", ""),
        (2, 7168, "F16", "--mover cu --threads"),
        (3, 100_003, "F32", "--mover engine"),
    ],
)
def test_rows_in_and_out(ferry, backend, tmp_path, operation, ranks, length, dtype, options):
    inputs = normal(ranks, length)
    report = check(
        ferry, tmp_path, operation, inputs, dtype, "--backend", backend, *options.split()
    )
    padded = len(set(report["result_lengths"])) > 1
    assert any("zeros" in note for note in report["notes"]) == padded
    if options:
        assert report["mover"] == options.split()[1]


@pytest.mark.parametrize("form", ["one-stage", "two-stage", "write", "engine"])
def test_every_form_sums_in_rank_order(ferry, backend, tmp_path, form):
    inputs = normal(5, 1001) * 10.0 ** np.rint(2 * normal(5, 1001, 1))
    report = check(
        ferry, tmp_path, "all-reduce", inputs, "F32", "--backend", backend, "--form", form
    )
    assert report["form"] == form


@pytest.mark.filterwarnings("ignore::RuntimeWarning")
def test_sums_round_once_and_keep_what_is_not_finite(ferry, backend, tmp_path):
    inputs = np.array([[2048, 6e4, 6e4, np.inf], [1, 6e4, 6e4, -np.inf], [1, -6e4, 0, 0]])
    report = check(ferry, tmp_path, "all-reduce", inputs, "F16", "--backend", backend)
    assert list(load(tmp_path / "c.safetensors", "c")[0][0, :3]) == [2050, 6e4, np.inf]
    assert report["non_finite"] == 2


@pytest.mark.parametrize("operation", ["all-reduce", "reduce-scatter"])
@pytest.mark.parametrize(
    ("dtype", "terms"),
    [("F32", [3e38, 3e38, -3e38]), ("BF16", [-3e38, -3e38, 3e38]), ("F32", [3e38, 3e38, -np.inf])],
)
def test_overflow_on_the_way_fails(ferry, backend, tmp_path, operation, dtype, terms):
    inputs = np.ones((3, 6))
    inputs[:, 5] = terms
    path = save(tmp_path / "x", x=(inputs, dtype))
    message = ferry.error("run", operation, "--backend", backend, "--a", path, status=1)
    assert "overflows in fp32" in message


@pytest.mark.parametrize(
    ("stored", "options", "dtype", "note"),
    [
        ("F64", (), "f32", "rounded to f32"),
        ("F32", ("--dtype", "bf16"), "bf16", "rounded to bf16"),
        ("BF16", ("--dtype", "f32"), "f32", "widened to f32"),
    ],
)
def test_types_are_converted(ferry, tmp_path, stored, options, dtype, note):
    path = save(tmp_path / "x", x=(normal(2, 9), stored))
    c, report = ferry.result(tmp_path / "c", "all-gather", *HOST, "--a", path, *options)
    assert np.array_equal(c[1], rounded(load(path, "x")[0], dtype).ravel())
    assert note in report["notes"][0]


@pytest.mark.parametrize(
    ("sizes", "length"),
    [("-m 3 -n 50", 150), ("-n 1000", 1000), ("-m 7", 7), ("-m 3 -k 5", 15), ("-m 2 -n 3 -k 5", 6)],
)
def test_sizes_without_a_file(ferry, tmp_path, sizes, length):
    c, report = ferry.result(tmp_path / "c", "all-gather", *HOST, "--dtype", "f32", *sizes.split())
    assert (c.shape, report["input_length"]) == ((2, 2 * length), length)
    assert len(set(c[0])) > length
    assert any("-k was not used" in note for note in report["notes"]) == (length == 6)


@pytest.mark.parametrize(
    ("operation", "whole", "bus_share"),
    [("all-gather", 4, 0.75), ("reduce-scatter", 1, 0.75), ("all-reduce", 1, 1.5)],
)
def test_bandwidths(ferry, backend, operation, whole, bus_share):
    options = ("--backend", backend, "--ranks", 4, "-n", 1000, "--repeats", 2)
    report = ferry.json("run", operation, *options)
    algorithm = whole * 2000 / report["seconds"]["call"] / 1e9
    assert report["algorithm_gbps"] == pytest.approx(algorithm)
    assert report["bus_gbps"] == pytest.approx(algorithm * bus_share)


def test_default_table(ferry):
    table = ferry.ok("run", "all-reduce", *HOST, "--repeats", 1)
    for words in ("1048576 elements", " form", "time", "GB/s bus", "bit for bit: ok"):
        assert words in table


@pytest.mark.parametrize("operation", OPERATIONS)
def test_one_wrong_bit_is_found(ferry, broken_library, operation):
    env = {**broken_library, "FERRY_BROKEN_BIT": "0"}
    run = ("run", operation, *HOST, "--ranks", 3, "-n", 100, "--dtype", "f32", "--repeats", 0)
    assert "on rank 1: element 0 is" in ferry.error(*run, status=1, env=env)


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ("--a m:x --ranks 2", "--ranks is 2, but tensor 'x' is [3, 8]"),
        ("--a m:x -n 9", "1 x 9 elements"),
        ("--a m:tall", "the limit is 64 ranks"),
        ("--a m:huge", "too large for f32"),
        ("--a m:x --b m:x", "--b is for a GEMM"),
        ("--trace t", "--trace is for the fused operations"),
    ],
)
def test_bad_input(ferry, tmp_path, options, cause):
    tensors = {"x": normal(3, 8), "tall": normal(65, 2), "huge": [[1e39]]}
    save(tmp_path / "m", **{name: (values, "F64") for name, values in tensors.items()})
    assert cause in ferry.error("run", "all-reduce", *options.split(), cwd=tmp_path)


def test_launcher_must_have_a_rank_for_each_row(ferry, tmp_path):
    path = save(tmp_path / "x", x=(normal(3, 8), "F32"))
    message = ferry.error("run", "all-reduce", "--a", path, env={"RANK": "0", "WORLD_SIZE": "2"})
    assert "count of ranks is 2" in message
