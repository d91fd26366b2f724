"""ferry run with FP8 operands, drawn or as checkpoints store them."""

import numpy as np
import pytest
from tensors import fp8_levels, normal, relative_error, save

OPERATIONS = ["ag-gemm", "ag-gemm-k", "gemm-ag", "gemm-rs", "gemm-ar", "gemm-a2a", "a2a-gemm"]
M, N, K = 9, 300, 400


@pytest.fixture(scope="module")
def fp8(ferry, backend):
    """A type that the back end's device has."""
    for name in ("e4m3fn", "e4m3fnuz"):
        shape = ("--ranks", 1, "-m", 16, "-n", 16, "-k", 16, "--repeats", 0)
        if ferry("run", "ag-gemm", "--backend", backend, "--fp8", name, *shape).returncode == 0:
            return name
    assert backend != "host"
    pytest.skip("the GPU has no FP8")


@pytest.mark.parametrize("operation", [*OPERATIONS, "ag-gemm --swiglu", "gemm-ar --norm rms"])
@pytest.mark.parametrize("scaling", ["tensor,rows", "blocks"])
def test_drawn_operands(ferry, backend, fp8, operation, scaling):
    shape = ("--ranks", 3, "-m", M, "-n", N, "-k", K, "--backend", backend, "--repeats", 1)
    report = ferry.json("run", *operation.split(), "--fp8", fp8, "--scaling", scaling, *shape)
    assert (report["ok"], report["fp8"], report["dtype"]) == (True, [fp8, fp8], "bf16")
    assert report["scaling"] == (scaling.split(",") * 2)[:2]
    assert report["relative_error"] < 0.005


def levels(rows, columns, dtype="F8_E4M3", seed=0):
    """Random values of an FP8 type."""
    finite = fp8_levels(dtype)[np.isfinite(fp8_levels(dtype))]
    return np.random.default_rng([seed, rows]).choice(finite[np.abs(finite) < 500], (rows, columns))


def scales(*shape):
    return 2.0 ** np.random.default_rng(shape).integers(-12, -6, shape)


def spread(scale, rows, height):
    """For each element of a matrix with K columns."""
    if scale.size in (1, rows):
        return scale.reshape(-1, 1)
    return np.kron(scale.squeeze(), np.ones((height, 128)))[:rows, :K]


def multiply(ferry, tmp_path, tensors, *options, operation="gemm-rs"):
    file = save(tmp_path / "in.safetensors", **tensors)
    files = ("--a", f"{file}:x", "--b", f"{file}:up.weight", "--ranks", 3, "--backend", "host")
    return ferry.result(tmp_path / "c.safetensors", operation, *files, *options)


A = levels(M, K, seed=1)
STORED_A = {"x": (A, "F8_E4M3"), "x_scale": (scales(M, 1), "F32")}


@pytest.mark.parametrize(
    ("name", "scale", "dtype", "scaling"),
    [
        ("up.weight_scale_inv", scales(3, 4), "F32", "blocks"),
        ("up.weight_scale_inv", scales(3, 4), "BF16", "blocks"),
        ("up.scale", scales(3, 4), "F8_E8M0", "blocks"),
        ("up.weight_scale", scales(3, 1, 4, 1), "F32", "blocks"),
        ("up.weight_scale", scales(N, 1), "BF16", "rows"),
        ("up.weight_scale", scales(N), "F32", "rows"),
        ("up.weight_scale", scales(1), "F16", "tensor"),
        ("up.scale_weight", scales(1).reshape(()), "F32", "tensor"),
    ],
)
def test_scales_as_checkpoints_store_them(ferry, tmp_path, name, scale, dtype, scaling):
    b = levels(N, K)
    tensors = {**STORED_A, "up.weight": (b, "F8_E4M3"), name: (scale, dtype)}
    tensors["up.input_scale"] = (np.ones(1), "F32")
    c, report = multiply(ferry, tmp_path, tensors)
    assert report["scaling"] == ["rows", scaling]
    assert relative_error(c, A * scales(M, 1) @ (b * spread(scale, N, 128)).T) < 0.005


@pytest.mark.parametrize(
    ("stored", "asked"),
    [("F8_E5M2", "e4m3fn,e5m2"), ("F8_E4M3", "e4m3fnuz"), ("F8_E4M3FNUZ", "e4m3fnuz")],
)
def test_no_type_changes_a_stored_value(ferry, tmp_path, stored, asked):
    b = levels(N, K, stored)
    tensors = {**STORED_A, "up.weight": (b, stored)}
    options = ("--fp8", asked, "--b-scale", 0.25, "--dtype", "f16")
    c, report = multiply(ferry, tmp_path, tensors, *options, operation="ag-gemm")
    assert report["fp8"] == (asked.split(",") * 2)[:2]
    assert relative_error(c, A * scales(M, 1) @ b.T / 4) < 5e-4


def test_a_wide_operand_is_quantised_as_the_stored_one_is_scaled(ferry, tmp_path):
    a, b = normal(M, K) * 10.0 ** np.arange(M)[:, None], levels(N, K)
    a[3] = 0
    tensors = {"x": (a, "F32"), "up.weight": (b, "F8_E4M3"), "s": (scales(3, 4), "F32")}
    c, report = multiply(ferry, tmp_path, tensors, "--b-scale", f"{tmp_path}/in.safetensors:s")
    assert report["scaling"] == ["blocks", "blocks"]
    assert "A is stored as F32 and was quantised to e4m3fn." in report["notes"]
    right = a @ (b * spread(scales(3, 4), N, 128)).T
    assert not c[3].any()
    assert all(relative_error(c[row], right[row]) < 0.05 for row in range(M) if row != 3)


@pytest.mark.parametrize(
    ("more", "options", "cause"),
    [
        ({}, (), "has none of 'w_scale_inv', 'w_scale'; give its scales as --b-scale"),
        ({"w_scale": scales(1), "w_scale_inv": scales(1)}, (), "has each of"),
        (
            {"w_scale": scales(5, 7)},
            (),
            "or [3, 4] for blocks of 128 x 128; but 'w_scale' is [5, 7]",
        ),
        ({"w_scale": scales(N)}, ("--scaling", "rows,blocks"), "its stored scales have rows"),
        ({"w_scale": scales(N)}, ("--fp8", "e5m2"), "stored as e4m3fn, which cannot become e5m2"),
        (
            {"w_scale": scales(N)},
            ("--a-scale", 2),
            "--a-scale is for a matrix that is stored as FP8",
        ),
        ({}, ("--b-scale", "inf"), "must be finite"),
        ({}, ("--b-scale", 1, "--b-layout", "kn"), "need --b-layout nk"),
    ],
)
def test_refusals_of_files(ferry, tmp_path, more, options, cause):
    tensors = {name: (values, "F32") for name, values in more.items()}
    file = save(tmp_path / "in.safetensors", w=(levels(N, K), "F8_E4M3"), **tensors)
    assert cause in ferry.error("run", "ag-gemm", "--b", f"{file}:w", *options)


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ("run ag-gemm --dtype e4m3fn", "take --fp8"),
        ("run ag-gemm --fp8 e4m3", "--fp8 'e4m3' is unknown"),
        ("run ag-gemm --fp8 e4m3fn,", "lacks a word"),
        ("run ag-gemm --scaling rows", "--scaling is for FP8 operands"),
        ("plan ag-gemm --fast-accumulation", "--fast-accumulation is for FP8 operands"),
        ("run all-reduce --fp8 e5m2", "--fp8 is for a GEMM"),
        ("run ag-gemm --fp8 e4m3fn,e4m3fnuz --backend host", "e4m3fnuz"),
        ("plan ag-gemm --fp8 e4m3fn --machine mi300x", "e4m3fn"),
    ],
)
def test_refusals_of_options(ferry, options, cause):
    assert cause in ferry.error(*options.split())


def test_a_plan_moves_the_scales(ferry):
    text = ferry.ok("plan", "ag-gemm", "--machine", "mi300x", "--fp8", "e4m3fnuz", "-m", 8192)
    assert "e4m3fnuz by rows x e4m3fnuz by rows to bf16" in text
    assert "scales of A" in text


def test_a_wrong_result_is_found(ferry, broken_library):
    options = ("--fp8", "e4m3fn", "--backend", "host", "-m", 64, "-n", 64, "-k", 64)
    assert "wrong result" in ferry.error("run", "ag-gemm", *options, env=broken_library, status=1)
