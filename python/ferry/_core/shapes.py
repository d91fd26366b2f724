"""Checks of a call's tensors, and the shapes that follow from them.

Real and fake operators share these, so sizes may be symbolic.
"""

from collections.abc import Sequence
from typing import NamedTuple, Protocol

import torch
from torch import Tensor

from ferry import _c

Counts = Sequence[int] | None

FP8 = {
    torch.float8_e4m3fn: _c.E4M3FN,
    torch.float8_e4m3fnuz: _c.E4M3FNUZ,
    torch.float8_e5m2: _c.E5M2,
}


class Place(Protocol):
    """Where in a world this rank is."""

    rank: int
    ranks: int
    device: torch.device


def split(total: int, ranks: int) -> list[int]:
    """As ferry_split(), with no branch on `total`."""
    return [(total + ranks - 1 - rank) // ranks for rank in range(ranks)]


def has_rows(shape: Sequence[int], strides: Sequence[int]) -> bool:
    """Whether a matrix is row-major, with rows that do not overlap."""
    rows, columns = shape
    if strides[1] == 1 and strides[0] >= columns:
        return True
    if rows == 0 or columns == 0:
        return True
    return (columns == 1 or strides[1] == 1) and (rows == 1 or strides[0] >= columns)


def with_rows(matrix: Tensor) -> Tensor:
    """The matrix, or a copy if it is not row-major."""
    return matrix if has_rows(matrix.shape, matrix.stride()) else matrix.contiguous()


def has_columns(shape: Sequence[int], strides: Sequence[int]) -> bool:
    return has_rows((shape[1], shape[0]), (strides[1], strides[0]))


def require_tensor(name: str, tensor: Tensor, device: torch.device) -> None:
    if not isinstance(tensor, Tensor):
        raise TypeError(f"{name} must be a tensor, not {type(tensor).__name__}")
    if tensor.device != device:
        raise ValueError(f"{name} is on {tensor.device}, but the world is on {device}")
    if tensor.layout != torch.strided:
        raise ValueError(f"{name} has the layout {tensor.layout}; it must be dense")


def require_gemm_type(name: str, tensor: Tensor) -> None:
    if tensor.dtype not in (torch.bfloat16, torch.float16):
        raise TypeError(
            f"{name} is {tensor.dtype}; Ferry's GEMMs take bfloat16 or float16, and FP8 with scales"
        )


def require_fp8(name: str, tensor: Tensor) -> None:
    if tensor.dtype not in FP8:
        raise TypeError(f"{name} is {tensor.dtype}, but has scales; use {', '.join(map(str, FP8))}")


def _require_a(place: Place, a: Tensor, out_dtype: torch.dtype | None) -> None:
    require_tensor("a", a, place.device)
    (require_gemm_type if out_dtype is None else require_fp8)("a", a)
    require_matrix("a", a)
    _require_rows("a", a)
    if out_dtype not in (None, torch.bfloat16, torch.float16):
        raise TypeError(f"out_dtype is {out_dtype}; it must be bfloat16 or float16")


def _require_b(name: str, b: Tensor, a: Tensor) -> None:
    if a.dtype in FP8:
        require_tensor(name, b, a.device)
        require_fp8(name, b)
    else:
        require_like(name, b, "a", a)
    require_matrix(name, b)


def _require_result(name: str, tensor: Tensor, a: Tensor, out_dtype: torch.dtype | None) -> None:
    if out_dtype is None:
        require_like(name, tensor, "a", a)
        return
    require_tensor(name, tensor, a.device)
    if tensor.dtype != out_dtype:
        raise TypeError(f"{name} is {tensor.dtype}, but the result is {out_dtype}")


def require_like(name: str, tensor: Tensor, model_name: str, model: Tensor) -> None:
    require_tensor(name, tensor, model.device)
    if tensor.dtype != model.dtype:
        raise TypeError(f"{name} is {tensor.dtype}, but {model_name} is {model.dtype}")


def require_matrix(name: str, tensor: Tensor) -> None:
    if tensor.dim() != 2:
        raise ValueError(f"{name} has the shape {tuple(tensor.shape)}; it must be a matrix")


def require_shape(name: str, tensor: Tensor, shape: tuple[int, ...], hint: str = "") -> None:
    if tensor.shape != shape:
        raise ValueError(f"{name} has the shape {tuple(tensor.shape)}; it must be {shape}{hint}")


def _require_rows(name: str, tensor: Tensor) -> None:
    if not has_rows(tensor.shape, tensor.stride()):
        raise ValueError(
            f"{name} has the strides {tensor.stride()}; its rows must be contiguous and apart"
        )


def require_contiguous(name: str, tensor: Tensor) -> None:
    if not tensor.is_contiguous():
        raise ValueError(f"{name} has the strides {tensor.stride()}; it must be contiguous")


def _read_counts(name: str, counts: Sequence[int], length: int) -> list[int]:
    if not isinstance(counts, (list, tuple)):
        raise TypeError(f"{name} must be a list of integers, not {type(counts).__name__}")
    if len(counts) != length:
        raise ValueError(f"{name} has {len(counts)} entries; this world needs {length}")
    if any(count < 0 for count in counts):
        raise ValueError(f"{name} is {counts}; no entry may be negative")
    return list(counts)


def shards(place: Place, name: str, counts: Counts, own: int, what: str) -> list[int]:
    """Each rank's part of a dimension of which this rank was given `own`."""
    if counts is None:
        return [own] * place.ranks
    parts = _read_counts(name, counts, place.ranks)
    if parts[place.rank] != own:
        raise ValueError(f"{name}[{place.rank}] is {parts[place.rank]}, but there are {own} {what}")
    return parts


def shares(place: Place, name: str, counts: Counts, total: int, what: str) -> list[int]:
    """Each rank's part of a dimension of which this rank was given all."""
    if counts is None:
        return split(total, place.ranks)
    parts = _read_counts(name, counts, place.ranks)
    if sum(parts) != total:
        raise ValueError(f"{name} add up to {sum(parts)}, but there are {total} {what}")
    return parts


class Gemm(NamedTuple):
    sizes: dict[str, int]  # the global m, n and k
    counts: dict[str, list[int]]  # of those that are split
    c: tuple[int, int]
    gathered: tuple[int, int]


def gemm(
    place: Place,
    operation: _c.Gemm,
    a: Tensor,
    b: Tensor,
    bias: Tensor | None,
    given: Sequence[Counts],
    out: Tensor | None,
    out_dtype: torch.dtype | None = None,
) -> Gemm:
    """`given` has the counts of the dimensions that the operation splits. FP8 has `out_dtype`."""
    _require_a(place, a, out_dtype)
    _require_b("b", b, a)
    if out_dtype is not None:
        _require_rows("b", b)
    if not has_rows(b.shape, b.stride()) and not has_columns(b.shape, b.stride()):
        raise ValueError(
            f"b has the strides {b.stride()}; its rows or its columns must be contiguous and apart"
        )

    sizes = {"m": a.shape[0], "n": b.shape[0], "k": a.shape[1]}
    what = {"m": "rows in a", "n": "rows in b", "k": "columns in a"}
    counts = {}
    for name, parts in zip(operation.dimensions, given, strict=True):
        read = shards if name in (operation.a, operation.b) else shares
        counts[name] = read(place, f"{name}_counts", parts, sizes[name], what[name])
        if read is shards:
            sizes[name] = sum(counts[name])
    hint = ". For uneven shards, pass k_counts" if operation.a == "k" != operation.b else ""
    require_shape("b", b, (b.shape[0], a.shape[1] if operation.b == "k" else sizes["k"]), hint)
    if sizes["k"] == 0:
        raise ValueError("a has no columns on any rank")

    m, n = (counts[name][place.rank] if name == operation.c else sizes[name] for name in "mn")
    if bias is not None:
        _require_result("bias", bias, a, out_dtype)
        require_shape("bias", bias, (b.shape[0],))
        require_contiguous("bias", bias)
    if out is not None:
        _require_result("out", out, a, out_dtype)
        require_shape("out", out, (m, n))
        _require_rows("out", out)
    return Gemm(sizes, counts, (m, n), (sizes["m"], sizes["k"]))


def swiglu(
    place: Place,
    a: Tensor,
    gate: Tensor,
    up: Tensor,
    given: Sequence[Counts],
    out_dtype: torch.dtype | None = None,
) -> Gemm:
    _require_a(place, a, out_dtype)
    for name, weight in (("gate", gate), ("up", up)):
        _require_b(name, weight, a)
        require_shape(name, weight, (gate.shape[0], a.shape[1]))
        _require_rows(name, weight)
    require_like("up", up, "gate", gate)
    return gemm(place, _c.GEMMS["ag_gemm"], a, gate, None, given, None, out_dtype)


class Collective(NamedTuple):
    counts: list[int] | None  # in rows: indices of the first dimension
    output: tuple[int, ...]


def collective(
    place: Place, operation: str, input: Tensor, given: Counts, out: Tensor | None
) -> Collective:
    require_tensor("input", input, place.device)
    require_contiguous("input", input)
    sums = operation in ("all_reduce", "reduce_scatter")
    if sums and input.dtype not in (torch.bfloat16, torch.float16, torch.float32):
        raise TypeError(f"input is {input.dtype}; Ferry sums bfloat16, float16 or float32")

    rank, ranks = place.rank, place.ranks
    if operation == "all_reduce":
        if given is not None:
            raise ValueError("all_reduce takes no counts")
        counts, shape = None, tuple(input.shape)
    elif input.dim() == 0:
        raise ValueError(f"input is a scalar, but {operation} works along its first dimension")
    else:
        rows, what = input.shape[0], "rows in input"
        if operation == "all_gather":
            counts = shards(place, "counts", given, rows, what)
            rows = sum(counts)
        elif operation == "reduce_scatter":
            counts = shares(place, "counts", given, rows, what)
            rows = counts[rank]
        else:
            counts = split(rows, ranks) * ranks
            if given is not None:
                counts = _read_counts("counts", given, ranks * ranks)
                sent = counts[rank * ranks : (rank + 1) * ranks]
                shares(place, f"counts[{rank}]", sent, rows, what)
            rows = sum(counts[rank::ranks])
        shape = (rows, *input.shape[1:])

    if out is not None:
        require_like("out", out, "input", input)
        require_shape("out", out, shape)
        require_contiguous("out", out)
    return Collective(counts, shape)
