"""The operators of the GEMMs with FP8 operands, whose names start with scaled_.

Each takes `a` and its scale; a B, its scale and its bias for each product; `out_dtype` and
`fast_accumulation`; and then what the GEMM's 16-bit operator takes after its bias.
"""

from collections.abc import Sequence
from typing import Any, NamedTuple, TypedDict

import torch
from torch import Tensor
from torch.autograd.graph import increment_version

from ferry import _c
from ferry._core import calls, scales, shapes
from ferry._core.member import Member, find
from ferry._operators import swiglu
from ferry._operators.autograd import call, refused
from ferry._operators.definitions import define
from ferry._operators.shortcuts import Run, allocator

_PER_B = 3  # arguments


class Fp8(TypedDict, total=False):
    """The keyword arguments of a GEMM method for FP8 operands."""

    a_scale: Tensor | None
    b_scale: Tensor | Sequence[Tensor] | None
    out_dtype: torch.dtype | None
    fast_accumulation: bool


class Form(NamedTuple):
    operation: _c.Gemm
    weights: int = 1  # how many Bs
    writes: bool = False  # to `out`
    return_a: bool = False
    own_bias: bool = False  # each rank adds its own, before the sum
    gated: bool = False  # its two Bs are SwiGLU's


class Arguments(NamedTuple):
    a: Tensor
    bs: Sequence[Tensor]
    biases: Sequence[Tensor | None]
    options: scales.Options
    counts: Sequence[shapes.Counts]
    batch: Sequence[int]
    out: Tensor | None


def sort(form: Form, a: Tensor, a_scale: Tensor, *rest: Any) -> Arguments:
    end = _PER_B * form.weights
    out_dtype, fast, *counts, batch = rest[end : -1 if form.writes else None]
    options = scales.Options((a_scale, *rest[1:end:_PER_B]), out_dtype, fast)
    out = rest[-1] if form.writes else None
    return Arguments(a, rest[:end:_PER_B], rest[2:end:_PER_B], options, counts, batch or (), out)


def check(place: shapes.Place, form: Form, given: Arguments) -> list[tuple[int, int]]:
    """Returns the shape of each C, and then that of all of A."""
    a, bs, biases, options, counts, _, out = given
    if form.gated:
        found = [shapes.swiglu(place, a, bs[0], bs[1], counts, options.out_dtype)]
    else:
        found = [
            shapes.gemm(place, form.operation, a, b, bias, counts, out, options.out_dtype)
            for b, bias in zip(bs, biases, strict=True)
        ]
    scales.require("a_scale", options.scales[0], a, 1)
    for index, b in enumerate(bs):
        shapes.require_like("a later b", b, "the first", bs[0])
        name = f"b_scale[{index}]" if form.weights > 1 else "b_scale"
        scales.require(name, options.scales[index + 1], b, scales.BLOCK)
        scales.require_untransposed(name, options.scales[index + 1], b, options.scales[0], a)
    return [*(each.c for each in found), found[0].gathered]


def _new_results(form: Form, given: Arguments, sizes: Any, **place: Any) -> list[Tensor]:
    a, dtype = given.a, given.options.out_dtype
    cs = [a.new_empty(size, dtype=dtype, **place) for size in sizes[:-1]]
    return [*cs, a.new_empty(sizes[-1], **place)] if form.return_a else cs


def _prepare(form: Form, member: Member, *args: Any) -> Run:
    a, bs, biases, options, counts, batch, out = given = sort(form, *args)
    sizes = check(member, form, given)
    if form.gated:
        gated = swiglu.prepare(member, a, bs[0], bs[1], counts, options)
        return lambda a, a_scale, gate, gate_scale, _bias, up, up_scale, *_rest: gated(
            a, gate, up, (a_scale, gate_scale, up_scale)
        )

    bias = None if form.own_bias else biases[0]  # or the ranks would have to agree on having one
    planned = calls.plan_gemm(
        member, form.operation, a, bs[0], bias, counts, out, batch, more=bs[1:], fp8=options
    )
    planned.args.own_bias = form.own_bias
    like = _new_results(form, given, sizes, device="meta")
    allocators = [allocator(each, a.device) for each in like]
    later, end = tuple(range(1, form.weights)), _PER_B * form.weights
    new_c = allocators[0]

    def run_one(a: Tensor, a_scale: Tensor, b: Tensor, b_scale: Tensor, *rest: Any) -> Any:
        c = rest[-1] if form.writes else new_c()
        calls.run_gemm(member, planned, a, b, rest[0], c, scaled_by=(a_scale, b_scale))
        return increment_version(c) if form.writes else c

    def run_with_a(a: Tensor, a_scale: Tensor, *rest: Any) -> tuple[Tensor, ...]:
        made = [new() for new in allocators]
        more = [(rest[_PER_B * i], made[i], rest[_PER_B * i + 2]) for i in later]
        given = (a_scale, *rest[1:end:_PER_B])
        calls.run_gemm(
            member, planned, a, rest[0], rest[2], made[0], made[-1], more, scaled_by=given
        )
        return tuple(made)

    return run_with_a if form.return_a else run_one


def _fake(form: Form, world: str, *args: Any) -> Any:
    given = sort(form, *args)
    results = _new_results(form, given, check(find(world), form, given))
    return None if form.writes else tuple(results) if form.return_a else results[0]


def parameters(count: int) -> list[str]:
    """Of a schema, from `a` up to the counts."""
    found = ["Tensor a", "Tensor a_scale"]
    for i in ("", *range(1, count)):
        found += [f"Tensor b{i}", f"Tensor b{i}_scale", f"Tensor? bias{i}"]
    return [*found, "ScalarType out_dtype", "bool fast_accumulation"]


def _define(name: str, form: Form) -> None:
    counts = "".join(f", SymInt[]? {each}_counts" for each in form.operation.dimensions)
    result = f"({', '.join(['Tensor'] * (form.weights + 1))})" if form.return_a else "Tensor"
    ending = ", Tensor(a!) out) -> ()" if form.writes else f") -> {result}"
    define(
        "scaled_" + name,
        f"(str world, {', '.join(parameters(form.weights))}{counts}, SymInt[]? batch{ending}",
        lambda *args: _prepare(form, *args),
        lambda *args: _fake(form, *args),
    )


def gather_of(operation: str, count: int) -> str:
    """The name of the operator that returns a C for each of `count` Bs, and then all of A."""
    return f"scaled_{operation}{f'_{count}' if count > 1 else ''}_and_a"


def arguments(
    a: Tensor,
    weights: Sequence[tuple[Tensor, Any, Tensor | None]],
    out: Tensor | None,
    a_scale: Any,
    out_dtype: Any,
    fast_accumulation: Any,
) -> list[Any]:
    """An operator's, up to the counts. `weights` has a B, its scale and its bias for each."""
    found = [a, a_scale]
    for weight in weights:
        if a_scale is None or weight[1] is None:
            raise TypeError("a_scale and b_scale must be given together")
        found += weight
    for scale in (a_scale, *found[3::_PER_B]):
        if not isinstance(scale, Tensor):
            raise TypeError(f"a scale must be a tensor, not {type(scale).__name__}")
    if out_dtype is None:
        like = out if isinstance(out, Tensor) else weights[0][2]
        is_half = isinstance(like, Tensor) and like.dtype == torch.float16
        out_dtype = torch.float16 if is_half else torch.bfloat16
    if not isinstance(out_dtype, torch.dtype):
        raise TypeError(f"out_dtype must be a torch.dtype, not {type(out_dtype).__name__}")
    if not isinstance(fast_accumulation, bool):
        raise TypeError(f"fast_accumulation must be a bool, not {type(fast_accumulation).__name__}")
    return [*found, out_dtype, fast_accumulation]


def read(
    a: Tensor, bs: Sequence[Tensor], bias: Tensor | None, out: Tensor | None, given: Fp8
) -> list[Any] | None:
    """As arguments(), from a method's. None if they are those of a 16-bit call."""
    for name in given:
        if name not in ("a_scale", "b_scale", "out_dtype", "fast_accumulation"):
            raise TypeError(f"got an unexpected keyword argument {name!r}")
    a_scale, b_scale, out_dtype = given.get("a_scale"), given.get("b_scale"), given.get("out_dtype")
    if a_scale is None and b_scale is None:
        if isinstance(a, Tensor) and out_dtype not in (None, a.dtype):
            raise TypeError(f"out_dtype is {out_dtype}, but without scales the result is {a.dtype}")
        return None
    if len(bs) == 1:
        weights = [(bs[0], b_scale, bias)]
    elif isinstance(b_scale, (list, tuple)) and len(b_scale) == len(bs):
        weights = [(b, scale, bias) for b, scale in zip(bs, b_scale, strict=True)]
    else:
        raise TypeError("b_scale must be a pair: the scales of gate, and those of up")
    return arguments(a, weights, out, a_scale, out_dtype, given.get("fast_accumulation", False))


def read_or_refuse(world: str, *args: Any) -> list[Any] | None:
    try:
        return read(*args)
    except TypeError as error:
        refused(world, error)
        raise


def multiply(
    name: str,
    world: str,
    a: Tensor,
    b: Tensor,
    bias: Tensor | None,
    counts: tuple[shapes.Counts, ...],
    given: Fp8,
    out: Tensor | None = None,
) -> Tensor:
    """Calls the GEMM's 16-bit operator of this name, or its scaled one."""
    if (args := read_or_refuse(world, a, [b], bias, out, given)) is not None:
        return call("scaled_" + name, world, *args, *counts, None, out=out)
    return call(name, world, a, b, bias, *counts, None, out=out)


def explain(
    member: Member,
    operation: _c.Gemm,
    a: Tensor,
    b: Tensor,
    counts: list[shapes.Counts],
    given: Fp8,
) -> str:
    options = None
    if (args := read(a, [b], None, None, given)) is not None:
        found = sort(Form(operation), *args, *counts, None)
        check(member, Form(operation), found)
        options = found.options
    planned = calls.plan_gemm(member, operation, a, b, None, counts, None, fp8=options)
    return calls.explain_gemm(member, planned, a, b, options)


for _gemm in _c.GEMMS.values():
    _define(_gemm.name, Form(_gemm))
    for _count in range(1, _c.MAX_PAIRS + 1) if _gemm.gathers_a else ():
        _name = gather_of(_gemm.name, _count).removeprefix("scaled_")
        _define(_name, Form(_gemm, _count, return_a=True))
    if not _gemm.gathers_a and _gemm.name != "gemm_rs":  # whose methods take no `out`
        _define(_gemm.name + "_out", Form(_gemm, writes=True))
_define("gemm_rs_own_bias", Form(_c.GEMMS["gemm_rs"], own_bias=True))
_define("ag_gemm_swiglu", Form(_c.GEMMS["ag_gemm"], 2, gated=True))
