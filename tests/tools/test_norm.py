"""ferry run and ferry plan with --norm, against NumPy."""

import json
import struct

import numpy as np
import pytest
from tensors import load, normal, relative_error, rounded, save

SMALL = ("-m", 5, "-n", 96, "--norm", "rms", "--repeats", 0, "--backend", "host")


def rms_norm(total, weight, eps):
    return total / np.sqrt((total**2).mean(axis=1, keepdims=True) + eps) * weight


@pytest.mark.parametrize(("norm", "form"), [("rms", "auto"), ("gemma", "engine")])
def test_an_all_reduce_from_files(ferry, backend, tmp_path, norm, form):
    scales = np.exp2([-20, -3, 0, 20])[:, None]
    x = rounded(normal(12, 50).reshape(3, 4, 50) * scales, "BF16")
    residual, weight = rounded(normal(4, 50) * scales, "BF16"), rounded(normal(1, 50)[0], "BF16")
    tensors = {"x": x.reshape(3, 200), "residual": residual, "weight": weight}
    path = save(tmp_path / "in.safetensors", **{name: (t, "BF16") for name, t in tensors.items()})
    files = ("--a", f"{path}:x", "--residual", f"{path}:residual", "--weight", f"{path}:weight")
    options = ("-m", 4, "-n", 50, "--norm", norm, "--eps", 0.5, "--form", form)
    out = tmp_path / "out.safetensors"
    c, report = ferry.result(out, "all-reduce", *files, *options, "--backend", backend)

    total = rounded(rounded(x.astype(np.float32).sum(axis=0), "BF16") + residual, "BF16")
    assert np.array_equal(load(out, "total")[0], total)
    expected = rms_norm(total, weight + (norm == "gemma"), 0.5)
    assert np.allclose(c, expected, rtol=2**-8 * 1.001, atol=0)
    assert (report["norm"], report["eps"], report["quantize"]) == (norm, 0.5, None)
    assert report["relative_error"] == pytest.approx(relative_error(c, expected))


@pytest.mark.parametrize("operation", ["all-reduce", "gemm-ar"])
@pytest.mark.parametrize(
    ("fp8", "stored", "largest"),
    [("e4m3fn", "F8_E4M3", 0x7E), ("e4m3fnuz", "F8_E4M3FNUZ", 0x7F), ("e5m2", "F8_E5M2", 0x7B)],
)
def test_quantised_rows_are_saved_with_their_scales(
    ferry, backend, tmp_path, operation, fp8, stored, largest
):
    out = tmp_path / "out.safetensors"
    options = ("--ranks", 3, "-m", 7, "-n", 33, "--norm", "rms", "--quantize", fp8, "--repeats", 2)
    report = ferry.json("run", operation, *options, "--backend", backend, "--out", out)
    assert (report["ok"], report["quantize"]) == (True, fp8)
    data = out.read_bytes()
    (size,) = struct.unpack("<Q", data[:8])
    entry = json.loads(data[8 : 8 + size])["c"]
    assert (entry["dtype"], entry["shape"]) == (stored, [7, 33])
    rows = np.frombuffer(data[-7 * 33 :], np.uint8).reshape(7, 33)
    assert ((rows & 0x7F).max(axis=1) == largest).all()
    assert load(out, "scales")[0].shape == (7, 1)


@pytest.mark.parametrize("operation", ["all-reduce", "gemm-ar"])
@pytest.mark.parametrize("options", [(), ("--quantize", "e4m3fn")])
def test_a_wrong_norm_is_noticed(ferry, broken_library, operation, options):
    faults = broken_library | {"FERRY_BROKEN_BIT": "1", "FERRY_BROKEN_RANKS": "all"}
    message = ferry.error("run", operation, *SMALL, *options, status=1, env=faults)
    assert "wrong result on rank 0: normed[0, 0] is" in message


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ("gemm-rs --norm rms", "--norm is for all-reduce and gemm-ar, not gemm-rs"),
        ("all-gather --norm rms", "--norm is for all-reduce and gemm-ar"),
        ("all-reduce --norm layer", "--norm 'layer' is unknown; use rms or gemma"),
        ("all-reduce --quantize e5m2", "--quantize is for a norm"),
        ("all-reduce --norm rms --quantize e4m3", "use e4m3fn or e4m3fnuz or e5m2"),
        ("gemm-ar --norm rms --eps -1", "--eps is -1"),
        ("gemm-ar --weight {path}", "--weight is for a norm"),
        ("gemm-ar --norm rms -n 8 --weight {path}", "--weight must be [1, 8], but tensor 'w' is"),
    ],
)
def test_bad_options_are_refused(ferry, tmp_path, options, message):
    path = save(tmp_path / "w.safetensors", w=(np.ones(7), "BF16"))
    assert message in ferry.error("run", *options.format(path=path).split())


@pytest.mark.parametrize("operation", ["all-reduce", "gemm-ar"])
def test_a_plan_shows_its_norms(ferry, operation):
    shape = ("--ranks", 8, "-m", 4096, "-n", 7168, "--norm", "rms", "--quantize", "e4m3fnuz")
    text = ferry.ok("plan", operation, *shape, "--machine", "mi300x", "--mover", "engine")
    assert "8 terms to rank 0" in text
    assert "; normalises" in text
