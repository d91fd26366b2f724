"""safetensors files and their types, in NumPy alone, so as to share nothing with Ferry."""

import json
import struct

import numpy as np

NUMPY_TYPES = {"F16": "<f2", "F32": "<f4", "F64": "<f8", "I32": "<i4"}


def rounded(values, dtype):
    """The nearest values of bf16, f16 or f32, as float64."""
    values = np.asarray(values, np.float64)
    if dtype.upper() != "BF16":
        return values.astype(NUMPY_TYPES[dtype.upper()]).astype(np.float64)
    fraction, exponent = np.frexp(values)
    return np.ldexp(np.rint(fraction * 256), exponent - 8)


def fp8_levels(dtype):
    """The value of each byte."""
    bits = np.arange(256)
    if dtype == "F8_E8M0":
        return np.where(bits == 255, np.nan, 2.0 ** (bits - 127))
    mantissa_bits, bias = {"F8_E4M3": (3, 7), "F8_E4M3FNUZ": (3, 8), "F8_E5M2": (2, 15)}[dtype]
    exponent, mantissa = np.divmod(bits % 128, 2**mantissa_bits)
    size = np.ldexp((exponent > 0) + mantissa / 2**mantissa_bits, np.maximum(exponent, 1) - bias)
    special = {"F8_E4M3": bits % 128 == 127, "F8_E4M3FNUZ": bits == 128, "F8_E5M2": exponent == 31}
    return np.where(special[dtype], np.nan, np.where(bits < 128, size, -size))


def encode(values, dtype):
    if dtype.startswith("F8"):  # the values are exact
        codes = {(level, np.signbit(level)): i for i, level in enumerate(fp8_levels(dtype))}
        return bytes(codes[value, np.signbit(value)] for value in np.ravel(values))
    if dtype == "BF16":
        return (rounded(values, dtype).astype("<f4").view("<u4") >> 16).astype("<u2").tobytes()
    return np.asarray(values).astype(NUMPY_TYPES[dtype]).tobytes()


def frame(header, data=b""):
    text = header if isinstance(header, bytes) else json.dumps(header).encode()
    return struct.pack("<Q", len(text)) + text + data


def lay_out(tensors):
    """The header and the data for {name: (values, dtype)}."""
    header, data = {}, b""
    for name, (values, dtype) in tensors.items():
        begin = len(data)
        data += encode(values, dtype)
        shape = list(np.shape(values))
        header[name] = {"dtype": dtype, "shape": shape, "data_offsets": [begin, len(data)]}
    return header, data


def save(path, **tensors):
    path.write_bytes(frame(*lay_out(tensors)))
    return path


def load(path, name):
    """A tensor as float64, and its type."""
    with open(path, "rb") as file:
        (size,) = struct.unpack("<Q", file.read(8))
        entry = json.loads(file.read(size))[name]
        begin, end = entry["data_offsets"]
        file.seek(8 + size + begin)
        data = file.read(end - begin)
    if entry["dtype"] == "BF16":
        values = (np.frombuffer(data, "<u2").astype("<u4") << 16).view("<f4")
    else:
        values = np.frombuffer(data, NUMPY_TYPES[entry["dtype"]])
    return values.astype(np.float64).reshape(entry["shape"]), entry["dtype"]


def normal(rows, columns, seed=0):
    return np.random.default_rng([seed, rows, columns]).standard_normal((rows, columns))


def relative_error(seen, expected):
    assert seen.shape == expected.shape
    return np.linalg.norm(seen - expected) / np.linalg.norm(expected)
