"""The operators all_reduce_rmsnorm and gemm_ar_rmsnorm, which return `normed` and `total`.

Each takes the arguments of its sum, and then `residual`, `weight`, `eps` and `unit_offset`.
NAME_fp8 also takes the type to quantise to, and also returns the scales.
"""

import math
from collections.abc import Callable
from functools import partial
from typing import Any, NamedTuple

import torch
from torch import Tensor
from torch.autograd.graph import increment_version
from torch.compiler import is_dynamo_compiling

from ferry import _c
from ferry._core import calls, shapes
from ferry._core.member import Member, find
from ferry._operators import dispatch, scaled
from ferry._operators.autograd import call, wants_gradient
from ferry._operators.definitions import define
from ferry._operators.shortcuts import Run, allocator, is_watched, key_of

_GEMM = _c.GEMMS["gemm_ar"]
_SCALED = scaled.Form(_GEMM)


def _rows_of(a: Tensor) -> Tensor:
    if a.dim() == 2:
        return a
    shapes.require_contiguous("a", a)
    return a.view(math.prod(a.shape[:-1]), a.shape[-1])


def _shape_of_all_reduce(member: Member, x: Tensor) -> tuple[int, ...]:
    return shapes.collective(member, "all_reduce", x, None, None).output


def _shape_of_gemm(
    member: Member, a: Tensor, b: Tensor, bias: Tensor | None, k_counts: shapes.Counts
) -> tuple[int, ...]:
    return *a.shape[:-1], shapes.gemm(member, _GEMM, _rows_of(a), b, bias, [k_counts], None).c[1]


def _plan_all_reduce(member: Member, norm: _c.Norm, x: Tensor) -> Run:
    planned = calls.plan_collective(member, "all_reduce", x, None, None, norm=norm)
    return lambda normed, arrays, x: calls.run_collective(member, planned, x, normed, arrays)


def _plan_gemm(
    member: Member, norm: _c.Norm, a: Tensor, b: Tensor, bias: Tensor | None, counts: shapes.Counts
) -> Run:
    leading = tuple(a.shape[:-1])
    rows = _rows_of(a)
    planned = calls.plan_gemm(member, _GEMM, rows, b, bias, [counts], None, leading, norm=norm)
    return lambda normed, arrays, a, b, bias, _counts: calls.run_gemm(
        member, planned, a, b, bias, normed, norm=arrays
    )


def _scales_of_rows(a_scale: Tensor) -> Tensor:
    return a_scale.flatten(0, -2) if a_scale.dim() > 2 else a_scale


def _sort_scaled(a: Tensor, a_scale: Tensor, *rest: Any) -> scaled.Arguments:
    return scaled.sort(_SCALED, _rows_of(a), _scales_of_rows(a_scale), *rest, a.shape[:-1])


def _shape_of_scaled(member: Member, *args: Any) -> tuple[int, ...]:
    return *args[0].shape[:-1], scaled.check(member, _SCALED, _sort_scaled(*args))[0][1]


def _plan_scaled(member: Member, norm: _c.Norm, *args: Any) -> Run:
    rows, (b,), (bias,), options, counts, leading, _ = _sort_scaled(*args)
    planned = calls.plan_gemm(
        member, _GEMM, rows, b, bias, counts, None, tuple(leading), norm=norm, fp8=options
    )

    def enqueue(normed: Tensor, arrays: Any, *args: Any) -> None:
        a, a_scale, b, b_scale, bias, *_ = args
        given = _scales_of_rows(a_scale), b_scale
        calls.run_gemm(member, planned, a, b, bias, normed, norm=arrays, scaled_by=given)

    return enqueue


class _Sum(NamedTuple):
    """What goes before a norm."""

    parameters: tuple[str, ...]  # of its schema
    shape: Callable[..., tuple[int, ...]]  # checks them
    plan: Callable[..., Run]


_SUMS = {
    "all_reduce_rmsnorm": _Sum(("Tensor x",), _shape_of_all_reduce, _plan_all_reduce),
    "gemm_ar_rmsnorm": _Sum(
        ("Tensor a", "Tensor b", "Tensor? bias", "SymInt[]? k_counts"), _shape_of_gemm, _plan_gemm
    ),
    "scaled_gemm_ar_rmsnorm": _Sum(
        (*scaled.parameters(1), "SymInt[]? k_counts"), _shape_of_scaled, _plan_scaled
    ),
}


def _results(of: _Sum, member: Member, args: tuple[Any, ...], device: Any) -> list[Tensor]:
    """Checks a call, and makes its results."""
    first, first_name, count = args[0], of.parameters[0].split()[1], len(of.parameters)
    residual, weight, _eps, _unit_offset, *quantize = args[count:]
    shapes.require_tensor(first_name, first, member.device)
    if first.dim() == 0:
        raise ValueError(f"{first_name} is a scalar, but a norm works along the last dimension")
    shape = of.shape(member, *args[:count])
    if "ScalarType out_dtype" in of.parameters:
        dtype = args[of.parameters.index("ScalarType out_dtype")]
        first, first_name = first.new_empty(0, dtype=dtype), "out_dtype"
    for name, tensor, wanted in (("residual", residual, shape), ("weight", weight, shape[-1:])):
        shapes.require_like(name, tensor, first_name, first)
        shapes.require_shape(name, tensor, wanted)
        shapes.require_contiguous(name, tensor)
    new = partial(first.new_empty, device=device)
    if not quantize:
        return [new(shape), new(shape)]
    if quantize[0] not in shapes.FP8:
        raise TypeError(f"quantize is {quantize[0]}; use {', '.join(map(str, shapes.FP8))} or None")
    if shape[-1] == 0:
        raise ValueError("quantize is given, but rows of no elements have no scale")
    return [new(shape, dtype=quantize[0]), new(shape), new((*shape[:-1], 1), dtype=torch.float32)]


def _prepare(of: _Sum, in_place: bool, member: Member, *args: Any) -> Run:
    count = len(of.parameters)
    new_normed, new_total, *new_scales = (
        allocator(result, member.device) for result in _results(of, member, args, "meta")
    )
    eps, unit_offset, *quantize = args[count + 2 :]
    norm = _c.Norm(
        eps=eps, unit_offset=bool(unit_offset), quantize=shapes.FP8[quantize[0]] if quantize else 0
    )
    enqueue = of.plan(member, norm, *args[:count])

    def run(*args: Any) -> tuple[Tensor, ...]:
        residual, weight = args[count], args[count + 1]
        normed, total = new_normed(), residual if in_place else new_total()
        scales = new_scales[0]() if new_scales else None
        addresses = residual.data_ptr(), weight.data_ptr(), total.data_ptr()
        enqueue(normed, (*addresses, None if scales is None else scales.data_ptr()), *args[:count])
        if in_place:
            increment_version(residual)
        return (normed, total) if scales is None else (normed, total, scales)

    return run


def _define(name: str, of: _Sum) -> None:
    def fake(world: str, *args: Any) -> tuple[Tensor, ...]:
        member = find(world)
        return tuple(_results(of, member, args, member.device))

    own = "Tensor residual, Tensor weight, float eps, bool unit_offset"
    start = f"(str world, {', '.join(of.parameters)}, {own}"
    prepare = partial(_prepare, of, False)
    define(name, start + ") -> (Tensor, Tensor)", prepare, fake)
    define(
        name + "_fp8", start + ", ScalarType quantize) -> (Tensor, Tensor, Tensor)", prepare, fake
    )


for _name, _sum in _SUMS.items():
    _define(_name, _sum)


def _is_plain(name: str, args: tuple[Any, ...]) -> bool:
    """Whether nothing needs to see the call, which may then skip its operator."""
    if is_dynamo_compiling() or is_watched() or wants_gradient(*args):
        return False
    return key_of(name, args) is not None


def call_with_norm(
    name: str,
    world: str,
    operands: tuple[Any, ...],
    norm: tuple[Tensor, Tensor, float, bool],
    quantize: torch.dtype | None,
    inplace: bool,
) -> tuple[Tensor, ...]:
    results: Any
    if not isinstance(norm[2], int | float):
        dispatch.refuse(world, TypeError(f"eps must be a number, not {type(norm[2]).__name__}"))
    args, operator = (*operands, *norm), name
    if quantize is not None:
        args, operator = (*args, quantize), name + "_fp8"
    if not inplace:
        results = call(operator, world, *args)
    elif _is_plain(operator, args):
        prepare = partial(_prepare, _SUMS[name], True)
        results = dispatch.make(operator + "_", prepare, world, args, False)
    else:
        normed, total, *scales = call(operator, world, *args)
        results = normed, norm[0].copy_(total), *scales
    return tuple(results)
