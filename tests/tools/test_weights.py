"""Layers of a published model, read from its own file, against NumPy.

FERRY_TEST_WEIGHTS may name a local copy of the file.
"""

import os

import pytest
from tensors import load, normal, relative_error, rounded, save

MODEL = "HuggingFaceTB/SmolLM2-135M-Instruct"


@pytest.fixture(scope="module")
def checkpoint():
    if local := os.environ.get("FERRY_TEST_WEIGHTS"):
        return local
    hub = pytest.importorskip("huggingface_hub")
    for cached in (True, False):
        try:
            return hub.hf_hub_download(MODEL, "model.safetensors", local_files_only=cached)
        except Exception as error:  # The client's errors have no base class across its versions.
            reason = error
    pytest.skip(f"cannot download {MODEL}: {reason}")


@pytest.mark.parametrize(
    ("layer", "ranks", "dtype", "tolerance"),
    [
        ("mlp.up_proj", 4, "bf16", 4e-3),
        ("mlp.down_proj", 3, "bf16", 4e-3),
        ("self_attn.q_proj", 2, "f16", 5e-4),
    ],
)
def test_layer_matches_numpy(ferry, backend, checkpoint, tmp_path, layer, ranks, dtype, tolerance):
    name = f"model.layers.0.{layer}.weight"
    weight, stored = load(checkpoint, name)
    assert stored == "BF16"
    assert weight.std() > 0.01
    x = rounded(normal(1000, weight.shape[1]), dtype)
    inputs = save(tmp_path / "x.safetensors", x=(x, dtype.upper()))
    out = tmp_path / "c.safetensors"

    files = ("--a", f"{inputs}:x", "--b", f"{checkpoint}:{name}", "--out", out)
    options = ("--backend", backend, "--ranks", ranks, "--dtype", dtype, "--repeats", 0)
    report = ferry.json("run", "ag-gemm", *files, *options)

    error = relative_error(load(out, "c")[0], x @ rounded(weight, dtype).T)
    print(f"{name} on {backend}: {error:.2e}")
    assert error < tolerance
    assert report["backend"] == backend
    assert report["relative_error"] == pytest.approx(error, rel=0.1)
