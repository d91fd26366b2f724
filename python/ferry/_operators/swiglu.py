"""The operator ag_gemm_swiglu, which takes `a`, `gate`, `up` and the counts of AG-GEMM."""

from collections.abc import Sequence

from torch import Tensor
from torch.nn.functional import silu

from ferry import _c
from ferry._core import calls, scales, shapes
from ferry._core.member import Member, after_enqueuing, find
from ferry._operators.definitions import define
from ferry._operators.shortcuts import Run, allocator

_GEMM = _c.GEMMS["ag_gemm"]


def prepare(
    member: Member,
    a: Tensor,
    gate: Tensor,
    up: Tensor,
    counts: Sequence[shapes.Counts],
    fp8: scales.Options | None = None,
) -> Run:
    """What it returns takes `a`, `gate`, `up`, and a sequence of their scales, if they have any."""
    out_dtype = fp8 and fp8.out_dtype
    shapes.swiglu(member, a, gate, up, counts, out_dtype)
    fused = calls.plan_gemm(member, _GEMM, a, gate, None, counts, None, up=up, fp8=fp8)
    new_c = allocator(a.new_empty(fused.result, dtype=out_dtype, device="meta"), a.device)
    options = fp8 and fp8._replace(scales=())  # a cached call must keep no tensor
    apart: calls.Call | None = None  # once the world has shown that it lacks the epilogue

    def run(a: Tensor, gate: Tensor, up: Tensor, scaled_by: Sequence[Tensor]) -> Tensor:
        nonlocal apart
        c = new_c()
        if apart is None:
            try:
                calls.run_gemm(member, fused, a, gate, None, c, up=up, scaled_by=scaled_by)
                return c
            except _c.Error as error:
                # A world with only the vendor's GEMM refuses it, on every rank.
                if error.status != "unsupported" or member.fault():
                    raise
        scaled = options and options._replace(scales=scaled_by)
        call = apart or calls.plan_gemm(
            member, _GEMM, a, gate, None, counts, None, more=[up], fp8=scaled
        )
        c_of_up = new_c()
        more = [(up, c_of_up, None)]
        calls.run_gemm(member, call, a, gate, None, c, more=more, scaled_by=scaled_by)
        apart = call
        with after_enqueuing(member.name):
            return c.copy_(silu(c.float(), inplace=True).mul_(c_of_up))

    return run


def _prepare(member: Member, a: Tensor, gate: Tensor, up: Tensor, *counts: shapes.Counts) -> Run:
    run = prepare(member, a, gate, up, counts)
    return lambda a, gate, up, *_counts: run(a, gate, up, ())


def _fake(world: str, a: Tensor, gate: Tensor, up: Tensor, *counts: shapes.Counts) -> Tensor:
    return a.new_empty(shapes.swiglu(find(world), a, gate, up, counts).c)


define(
    "ag_gemm_swiglu",
    "(str world, Tensor a, Tensor gate, Tensor up, SymInt[]? m_counts, SymInt[]? n_counts)"
    " -> Tensor",
    _prepare,
    _fake,
)
