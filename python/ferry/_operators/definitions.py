"""The operators under torch.ops.ferry.

NAME returns its result, NAME_out writes it to `out`, and NAME_and_a also returns the gathered A.
A GEMM takes the counts of each dimension that it splits, and then `batch`: the batch dimensions
that a layer's rows hide, for the ranks to agree on, or None.

Each has a twin with the suffix _ordered, which stands for it in compiled graphs (see order.py).
They are defined through Library, since the wrappers of torch.library.custom_op would double the
cost of a call.
"""

from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor
from torch._subclasses.fake_tensor import FakeTensor
from torch._subclasses.functional_tensor import FunctionalTensor, FunctionalTensorMode
from torch.autograd.graph import increment_version
from torch.utils.checkpoint import _CachedTorchDispatchMode

from ferry import _c
from ferry._core import calls, shapes
from ferry._core.member import Member, find
from ferry._operators import autograd, dispatch, order
from ferry._operators.gradients import refuse_second_order
from ferry._operators.shortcuts import Run, allocator

_library: Any = torch.library.Library("ferry", "DEF")  # type: ignore[no-untyped-call]
# The second keeps tracers from making a call themselves, as they do if its tensors are constants.
_TAGS = (torch.Tag.needs_exact_strides, torch.Tag.nondeterministic_seeded)
_ENDINGS = {"": ") -> Tensor", "_out": ", Tensor(a!) out) -> ()", "_and_a": ") -> (Tensor, Tensor)"}


def _register(
    name: str, schema: str, real: Callable[..., Any], fake: Callable[..., Any], trace: Run
) -> Any:
    def functionalize(mode: Any, _operator: Any, types: Any, args: Any, kwargs: Any) -> Any:
        if not {FunctionalTensor, FakeTensor, Tensor}.issuperset(types):  # a subclass goes first
            return NotImplemented
        return trace(mode, *args, **kwargs)

    _library.define(name + schema, tags=_TAGS)
    # For every device, so that a wrong one is refused by name.
    _library.impl(name, real, "CompositeExplicitAutograd")
    operator = getattr(torch.ops.ferry, name).default
    torch.library.register_fake(operator, fake, lib=_library)
    torch.library.register_torch_dispatch(
        operator, FunctionalTensorMode, functionalize, lib=_library
    )
    # Peers need the call even where this rank has no use for its result.
    torch.fx.node.has_side_effect(operator)
    return operator


def _define_twin(
    name: str, parameters: str, result: str, prepare: Callable[..., Run], fake: Run
) -> Any:
    """One that writes to `out` returns a byte, for the next call to depend on."""

    def token(args: tuple[Any, ...]) -> Any:
        return args[-1].new_empty(1, dtype=torch.uint8)

    def real(gradient: bool, world: str, *rest: Any) -> Any:
        args = rest[:-1]
        autograd.refuse_compiled_derivatives(name, world, args)
        if gradient:  # PyTorch misses create_graph if no saved tensor requires a gradient
            refuse_second_order(world)
        returned = dispatch.make(name, prepare, world, args, gradient)
        return token(args) if returned is None else returned

    def twin_fake(_gradient: bool, *rest: Any) -> Any:
        returned = fake(*rest[:-1])
        return token(rest[:-1]) if returned is None else returned

    def trace_again(mode: Any, gradient: bool, world: str, *rest: Any) -> Any:
        autograd.refuse_compiled_derivatives(name, world, rest[:-1])
        return order.trace(mode, twin, gradient, (world, *rest[:-1]))

    # `after` is last, as it may be on another device and Inductor goes by the first tensor's.
    schema = f"(bool gradient, {parameters}, Tensor? after) -> {result.replace('()', 'Tensor')}"
    twin = _register(name + "_ordered", schema, real, twin_fake, trace_again)
    _library.impl(name + "_ordered", torch.library.fallthrough_kernel, "Autograd")
    return twin


def _write_again(mode: Any, operator: Any, types: Any, args: Any, kwargs: Any) -> Any:
    """A selective checkpoint saves results, and `out` is none. The compiler sees to it itself."""
    if dispatch.is_simulated():
        return mode.__torch_dispatch__(operator, types, args, kwargs)
    return operator(*args, **kwargs)


def define(name: str, schema: str, prepare: Callable[..., Run], fake: Callable[..., Any]) -> None:
    """`prepare` checks the arguments for a member, and returns what makes the call."""
    parameters, result = schema.removeprefix("(").split(") -> ")
    writes = result == "()"
    twin = _define_twin(name, parameters, result, prepare, fake)

    def real(world: str, *args: Any, gradient: bool = False) -> Any:
        return dispatch.make(name, prepare, world, args, gradient)

    def trace(mode: Any, *args: Any, gradient: bool = False) -> Any:
        returned = order.trace(mode, twin, gradient, args)
        return increment_version(args[-1]) if writes else returned

    # `gradient` marks the calls of Ferry's own backward pass.
    schema = f"({parameters}, *, bool gradient=False) -> {result}"
    operator = _register(name, schema, real, lambda *args, gradient=False: fake(*args), trace)
    _library.impl(name, autograd.kernel(name, operator), "Autograd", with_keyset=True)
    if writes:
        torch.library.register_torch_dispatch(
            operator, _CachedTorchDispatchMode, _write_again, lib=_library
        )


def _define_gemm(operation: _c.Gemm, suffix: str) -> None:
    writes, return_a = suffix == "_out", suffix == "_and_a"

    def read(*rest: Any) -> tuple[Any, Any, Any]:
        """The counts, `out`, and the batch dimensions."""
        *counts, batch = rest[:-1] if writes else rest
        return counts, rest[-1] if writes else None, batch or ()

    def prepare(member: Member, a: Tensor, b: Tensor, bias: Tensor | None, *rest: Any) -> Run:
        counts, out, batch = read(*rest)
        call = calls.plan_gemm(member, operation, a, b, bias, counts, out, batch)
        new_c = allocator(a.new_empty(call.result, device="meta"), a.device)
        new_a = None
        if return_a:
            new_a = allocator(a.new_empty((call.args.m, call.args.k), device="meta"), a.device)

        def run(a: Tensor, b: Tensor, bias: Tensor | None, *rest: Any) -> Any:
            c = rest[-1] if writes else new_c()
            gathered = None if new_a is None else new_a()
            calls.run_gemm(member, call, a, b, bias, c, gathered)
            if writes:
                return increment_version(c)
            return (c, gathered) if return_a else c

        return run

    def fake(world: str, a: Tensor, b: Tensor, bias: Tensor | None, *rest: Any) -> Any:
        counts, out, _ = read(*rest)
        shape = shapes.gemm(find(world), operation, a, b, bias, counts, out)
        if writes:
            return None
        c = a.new_empty(shape.c)
        return (c, a.new_empty(shape.gathered)) if return_a else c

    counts = "".join(f", SymInt[]? {name}_counts" for name in operation.dimensions)
    schema = f"(str world, Tensor a, Tensor b, Tensor? bias{counts}, SymInt[]? batch"
    define(operation.name + suffix, schema + _ENDINGS[suffix], prepare, fake)


def _define_collective(operation: str, suffix: str) -> None:
    def prepare(
        member: Member, input: Tensor, counts: shapes.Counts, out: Tensor | None = None
    ) -> Run:
        call = calls.plan_collective(member, operation, input, counts, out)
        new_output = allocator(input.new_empty(call.result, device="meta"), input.device)

        def run(input: Tensor, _counts: shapes.Counts, out: Tensor | None = None) -> Any:
            output = new_output() if out is None else out
            calls.run_collective(member, call, input, output)
            return output if out is None else increment_version(out)

        return run

    def fake(world: str, input: Tensor, counts: shapes.Counts, out: Tensor | None = None) -> Any:
        shape = shapes.collective(find(world), operation, input, counts, out)
        return input.new_empty(shape.output) if out is None else None

    schema = "(str world, Tensor input, SymInt[]? counts" + _ENDINGS[suffix]
    define(operation + suffix, schema, prepare, fake)


for _suffix in _ENDINGS:
    for _gemm in _c.GEMMS.values():
        if _suffix != "_and_a" or _gemm.gathers_a:
            _define_gemm(_gemm, _suffix)
for _collective in _c.COLLECTIVES:
    _define_collective(_collective, "")
    _define_collective(_collective, "_out")
