"""ferry run: safetensors files as they are published, and things that only pass for them."""

import gzip
import io
import json
import pickle
import struct

import numpy as np
import pytest
from tensors import frame, lay_out, load, normal, rounded, save

RUN = ("run", "ag-gemm", "--backend", "host", "--repeats", 0)
W = normal(6, 4)
HEADER, DATA = lay_out({"w": (W, "F32"), "other": (normal(3, 3), "F16")})
GOOD = frame(HEADER, DATA)


@pytest.fixture
def read_back(ferry, tmp_path):
    """Multiplies the identity by a B of 4 columns, to see how it was read."""
    eye = save(tmp_path / "eye", eye=(np.eye(4), "F64"))

    def run(spec, *options):
        report = ferry.json(*RUN, "--a", eye, "--b", spec, "--out", tmp_path / "c", *options)
        return load(tmp_path / "c", "c")[0].T, report

    return run


@pytest.mark.parametrize("stored", ["BF16", "F16", "F32", "F64"])
@pytest.mark.parametrize("asked", [None, "bf16", "f16"])
def test_types(read_back, tmp_path, stored, asked):
    path = save(tmp_path / "w", w=(W, stored))
    dtype = asked or ("f16" if stored == "F16" else "bf16")
    seen, report = read_back(f"{path}:w", *(("--dtype", asked) if asked else ()))
    assert report["dtype"] == dtype
    assert np.array_equal(seen, rounded(load(path, "w")[0], dtype))
    said = any(f"B is stored as {stored} and was rounded to {dtype}" in n for n in report["notes"])
    assert said == (stored.lower() != dtype)


def entry(**changes):
    return frame({**HEADER, "w": {**HEADER["w"], **changes}}, DATA)


def header_of_size(size):
    return frame(json.dumps(HEADER).encode().ljust(size), DATA)


VARIANTS = {
    "metadata": frame({"__metadata__": {"format": "pt", "x": '"' + "[" * 40}, **HEADER}, DATA),
    "null metadata": frame({**HEADER, "__metadata__": None}, DATA),
    "indented": frame(json.dumps(HEADER, indent=2, sort_keys=True).encode(), DATA),
    "unaligned data": header_of_size(301),
    "size that starts like a pickle": header_of_size(0x0280),
    "size that starts like JSON": header_of_size(0x017B),
    "types that Ferry lacks": frame(
        {**HEADER, "q": {"dtype": "F8_E4M3", "shape": [0], "data_offsets": [0, 0]}}, DATA
    ),
}


@pytest.mark.parametrize("variant", VARIANTS)
def test_published_forms(read_back, tmp_path, variant):
    (tmp_path / "w").write_bytes(VARIANTS[variant])
    assert np.array_equal(read_back(f"{tmp_path}/w:w")[0], rounded(W, "bf16"))


def test_colons_and_spaces_in_path_and_name(read_back, tmp_path):
    folder = tmp_path / "run 12:30 é"
    folder.mkdir()
    path = save(folder / "a:b.safetensors", **{"dense/kernel:0": (W, "BF16")})
    assert np.array_equal(read_back(f"{path}:dense/kernel:0")[0], rounded(W, "bf16"))


def test_missing_operand_is_drawn(ferry, tmp_path):
    path = save(tmp_path / "w", w=(W, "F16"))
    for options, shape in [
        (("--b", path, "-m", 9), (9, 6, 4)),
        (("--b", path, "-m", 9, "--b-layout", "kn"), (9, 4, 6)),
        (("--a", path, "-n", 5), (6, 5, 4)),
    ]:
        report = ferry.json(*RUN, *options)
        assert (report["m"], report["n"], report["k"], report["dtype"]) == (*shape, "f16")


def saved_by(writer):
    buffer = io.BytesIO()
    writer(buffer, W)
    return buffer.getvalue()


REFUSALS = {
    "empty": (b"", "is empty"),
    "cut in the size": (GOOD[:5], "cut short"),
    "cut in the header": (GOOD[:40], "cut short"),
    "cut in another tensor": (GOOD[:-1], "cut short"),
    "huge header": (struct.pack("<Q", 1 << 60) + GOOD[8:], str(1 << 60)),
    "header size that wraps": (struct.pack("<Q", 2**64 - 1) + GOOD[8:], "header claims"),
    "lfs": (b"version https://git-lfs.github.com/spec/v1\noid sha256:00\nsize 9\n", "git lfs pull"),
    "pickle": (pickle.dumps({"w": 1}, protocol=2), "pickle"),
    "zip": (saved_by(np.savez), "zip archive"),
    "npy": (saved_by(np.save), "NumPy"),
    "gzip": (gzip.compress(GOOD), "gzip"),
    "html": (b"<!DOCTYPE html><html></html>", "web page"),
    "index": (b'{"metadata": {}, "weight_map": {}}', "shard"),
    "not json": (frame(b"{nonsense"), "not a JSON table"),
    "deep": (frame(b'{"w":' + b"[" * 10**6), "not a JSON table"),
    "entry is a number": (frame({"w": 3}), "no valid dtype"),
    "negative shape": (entry(shape=[-6, 4]), "no valid dtype"),
    "reversed offsets": (entry(data_offsets=[96, 0]), "no valid dtype"),
    "offsets that wrap": (entry(data_offsets=[2**64 - 97, 2**64 - 1]), "cut short"),
    "size that disagrees": (entry(shape=[7, 4]), "take 112 bytes"),
    "huge shape": (entry(shape=[1 << 32, 1 << 32]), "must be a matrix"),
    "vector": (entry(shape=[24]), "has shape [24]"),
    "no rows": (entry(shape=[0, 4], data_offsets=[0, 0]), "has shape [0, 4]"),
    "integers": (entry(dtype="I32"), "type I32"),
    "control characters": (frame({"a\n\x1b": HEADER["w"]}, DATA), r"a\n\x1b [6,4]"),
}


@pytest.mark.parametrize("case", REFUSALS)
def test_refusals(ferry, tmp_path, case):
    contents, cause = REFUSALS[case]
    (tmp_path / "file").write_bytes(contents)
    message = ferry.error(*RUN, "--b", "file:w", cwd=tmp_path)
    assert cause in message
    assert "'file'" in message


def test_missing_file(ferry, tmp_path):
    assert "'no.st': No such file" in ferry.error(*RUN, "--a", "no.st:w", cwd=tmp_path)
    assert "is a folder" in ferry.error(*RUN, "--a", f"{tmp_path}:w")


def test_missing_tensor_lists_the_likeliest(ferry, tmp_path):
    path = save(tmp_path / "m", **{f"layers.{i}.weight": (W, "F16") for i in range(30)})
    message = ferry.error(*RUN, "--b", f"{path}:layers.27")
    assert "it holds layers.27.weight [6,4]" in message
    assert "and 22 more" in message
    assert "FILE:TENSOR" in ferry.error(*RUN, "--b", path)


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ("--a m:a --b m:tall", "K differ"),
        ("--a m:a --b m:tall", "try --b-layout kn"),
        ("--a m:a -m 7", "-m is 7"),
        ("--b m:a -k 5", "-k is 5"),
        ("--a m:a --b m:half", "choose one with --dtype"),
        ("--a m:big --dtype f16", "element [0, 1]"),
    ],
)
def test_operands_that_do_not_fit(ferry, tmp_path, options, cause):
    tensors = {"a": (W, "BF16"), "half": (W, "F16"), "tall": (W.T, "BF16")}
    save(tmp_path / "m", big=([[1, 1e6]], "F32"), **tensors)
    assert cause in ferry.error(*RUN, *options.split(), cwd=tmp_path)
