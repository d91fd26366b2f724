"""Checks a call's tensors and fills its C struct, so that making it only stores their addresses."""

import ctypes
import hashlib
import math
import os
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

import torch
from torch import Tensor

from ferry import _c
from ferry._c import check, lib
from ferry._core import passes, scales, shapes
from ferry._core.member import Member
from ferry._core.shapes import Counts

_DTYPES = {torch.bfloat16: _c.BF16, torch.float16: _c.F16, torch.float32: _c.F32}

# Of a norm's residual, weight, total and scales.
NormAddresses = tuple[int, int, int, int | None]


@dataclass(frozen=True, slots=True)  # whose fields are quicker to read than a named tuple's
class Call:
    args: Any
    address: int
    workspace_bytes: int
    result: tuple[int, ...]
    tag: int  # without the pass
    slots: Sequence[scales.Slot] = ()
    pairs: Sequence[_c.GemmPair] = ()  # views of the struct's further pairs


def tag_of(*facts: object) -> int:
    """A digest of strings, numbers, types and tuples of them that is the same in every process."""
    digest = hashlib.blake2b(repr(facts).encode(), digest_size=8).digest()
    return int.from_bytes(digest, "little") >> 1  # so that an int64 holds it


def _array(counts: Sequence[int]) -> "ctypes.Array[ctypes.c_int64]":
    return (ctypes.c_int64 * len(counts))(*counts)


def _leading(matrix: Tensor, dim: int = 0) -> int:
    """0 is dense. Only a matrix of at most one row gets here with a stride shorter than a row."""
    return matrix.stride(dim) if matrix.stride(dim) > matrix.shape[1 - dim] else 0


def _point(norm: _c.Norm, addresses: NormAddresses) -> None:
    norm.residual, norm.weight, norm.total, norm.scales = addresses


def _measure(member: Member, args: Any, workspace_of: Any, result: tuple[int, ...]) -> Call:
    workspace = ctypes.c_size_t()
    check(workspace_of(ctypes.byref(args), member.ranks, ctypes.byref(workspace)))
    return Call(args, ctypes.addressof(args), workspace.value, result, args.tag)


def plan_gemm(
    member: Member,
    operation: _c.Gemm,
    a: Tensor,
    b: Tensor,
    bias: Tensor | None,
    counts: Sequence[Counts],
    out: Tensor | None,
    facts: Sequence[object] = (),
    *,
    more: Sequence[Tensor] = (),
    up: Tensor | None = None,
    norm: _c.Norm | None = None,
    fp8: scales.Options | None = None,
) -> Call:
    """Ranks must agree on `facts`, such as the batch dimensions that the matrices hide.

    `more` are further Bs, and `up` makes `b` SwiGLU's gate. All Bs have rows, or all have columns.
    """
    out_dtype = fp8 and fp8.out_dtype
    shape = shapes.gemm(member, operation, a, b, bias, counts, out, out_dtype)
    later = [
        shapes.gemm(member, operation, a, each, None, counts, None, out_dtype) for each in more
    ]
    args = _c.GemmArgs(
        operation=operation.value, dtype=_DTYPES[out_dtype or a.dtype], **shape.sizes
    )
    for name, parts in shape.counts.items():
        setattr(args, f"{name}_counts", _array(parts))
    args.lda = _leading(a)
    by_rows = all(shapes.has_rows(each.shape, each.stride()) for each in (b, *more))
    args.b_layout, outer = (_c.LAYOUT_NK, 0) if by_rows else (_c.LAYOUT_KN, 1)
    args.ldb = _leading(b, outer)
    if more:
        pairs = (_c.GemmPair * len(more))()
        for index, (each, its) in enumerate(zip(more, later, strict=True)):
            n_counts = _array(its.counts["n"]) if "n" in its.counts else None
            pairs[index] = _c.GemmPair(n=its.sizes["n"], ldb=_leading(each, outer))
            pairs[index].n_counts = n_counts
        args.more_pairs, args.more_pair_count = pairs, len(more)
    if up is not None:
        args.activation, args.ld_up = _c.ACTIVATION_SWIGLU, _leading(up)
    if norm is not None:
        args.norm = ctypes.pointer(norm)
    if out is not None:
        args.ldc = _leading(out)
    # The library compares the sizes, the counts and the type. Each rank biases the part of a sum
    # that it adds up, so all need the bias.
    args.tag = tag_of(operation.sums and bias is not None, *facts)
    slots = []
    if fp8 is not None:
        args.a_dtype, args.b_dtype = shapes.FP8[a.dtype], shapes.FP8[b.dtype]
        args.fast_accumulation = fp8.fast_accumulation
        products = [shape, *later] if up is None else [shape, shape]
        slots = scales.describe(member, operation, products, fp8.scales, args)
    call = _measure(member, args, lib.ferry_gemm_workspace, shape.c)
    return replace(call, slots=slots, pairs=[args.more_pairs[i] for i in range(len(more))])


def run_gemm(
    member: Member,
    call: Call,
    a: Tensor,
    b: Tensor,
    bias: Tensor | None,
    c: Tensor,
    gathered: Tensor | None = None,
    more: Sequence[tuple[Tensor, Tensor, Tensor | None]] = (),
    up: Tensor | None = None,
    norm: NormAddresses | None = None,
    scaled_by: Sequence[Tensor] = (),
) -> None:
    """Of the matrices, it reads only their addresses. `more` has each pair's B, C and bias.

    What is given to one run of a call must be given to every run, as the struct keeps addresses.
    """
    args = call.args
    member.take_turn()
    try:
        if call.workspace_bytes > member.workspace_bytes:
            member.grow(call.workspace_bytes, True)
        args.a, args.b, args.c = a.data_ptr(), b.data_ptr(), c.data_ptr()
        if bias is not None:
            args.bias = bias.data_ptr()
        if gathered is not None:
            args.gathered_a = gathered.data_ptr()
        if more:
            for index, (its_b, its_c, its_bias) in enumerate(more):
                pair = call.pairs[index]
                pair.b, pair.c = its_b.data_ptr(), its_c.data_ptr()
                if its_bias is not None:
                    pair.bias = its_bias.data_ptr()
        elif up is not None:
            args.up = up.data_ptr()
        if norm is not None:
            _point(args.norm[0], norm)
        if call.slots:
            scaled_by = scales.point(call.slots, scaled_by)
        args.tag = call.tag ^ passes.current()
        member.enqueue(lib.ferry_gemm, call.address)
    except _c.Error as error:
        if error.status == "out_of_memory" and member.capturing():
            raise _c.Error(
                f"{error}; the workspace cannot grow during a graph capture, so make the call once "
                "before the capture, or give the world more workspace_bytes",
                error.status,
            ) from None
        raise
    finally:
        member.end_turn()


def explain_gemm(
    member: Member, call: Call, a: Tensor, b: Tensor, fp8: scales.Options | None
) -> str:
    args, workspace_bytes = call.args, call.workspace_bytes
    if member.ranks > 1 and workspace_bytes > member.workspace_bytes:  # growing takes every rank
        raise _c.Error(
            f"this call needs a workspace of {workspace_bytes} bytes, and the world has "
            f"{member.workspace_bytes} so far; make the call once before explain(), or give the "
            "world more workspace_bytes",
            "out_of_memory",
        )
    c = a.new_empty(call.result, dtype=fp8 and fp8.out_dtype)
    _kept = scales.point(call.slots, fp8.scales if fp8 else ())
    info = _c.PlanInfo()
    with member.borrow() as handle:
        args.a, args.b, args.c = a.data_ptr(), b.data_ptr(), c.data_ptr()
        if status := lib.ferry_gemm_explain(handle, call.address, ctypes.byref(info)):
            member.fail(status)
    lines = {"": info.reason, "expected: ": info.compared, "figures ": info.figures}
    return "\n".join(title + os.fsdecode(text) for title, text in lines.items() if text)


def plan_collective(
    member: Member,
    operation: str,
    input: Tensor,
    counts: Counts,
    out: Tensor | None,
    by_rows: bool = False,
    norm: _c.Norm | None = None,
) -> Call:
    """With `by_rows`, an all-gather's rows are the indices of the first dimension."""
    shape = shapes.collective(member, operation, input, counts, out)
    dtype = _DTYPES.get(input.dtype, _c.BYTE)
    args = _c.CollectiveArgs(operation=_c.COLLECTIVES.index(operation), dtype=dtype)
    if shape.counts is None:
        args.count = input.numel()
        args.tag = tag_of(input.dtype, tuple(input.shape))
    else:
        args.tag = tag_of(input.dtype, tuple(input.shape[1:]), tuple(shape.counts))
        row = math.prod(input.shape[1:]) * (input.element_size() if dtype == _c.BYTE else 1)
        args.counts = _array([rows * row for rows in shape.counts])
        args.count = sum(shape.counts) * row
        args.row_length = row if by_rows else 0
    if norm is not None:
        args.norm, args.row_length = ctypes.pointer(norm), input.shape[-1]
    return _measure(member, args, lib.ferry_collective_workspace, shape.output)


def run_collective(
    member: Member, call: Call, input: Tensor, output: Tensor, norm: NormAddresses | None = None
) -> None:
    args = call.args
    member.take_turn()
    try:
        if call.workspace_bytes > member.workspace_bytes:
            member.grow(call.workspace_bytes, False)  # with less, compute units do the copying
        args.input, args.output = input.data_ptr(), output.data_ptr()
        if norm is not None:
            _point(args.norm[0], norm)
        args.tag = call.tag ^ passes.current()
        member.enqueue(lib.ferry_collective, call.address)
    finally:
        member.end_turn()
