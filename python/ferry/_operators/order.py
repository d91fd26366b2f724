"""Keeps the calls of a compiled graph in program order, and each of them exactly once.

Ranks compile different graphs, so nothing may rest on the compiler deciding alike on all of them.
When AOTAutograd traces a call, the graph gets the operator's twin, NAME_ordered, which also takes
the result of the call before it, of whichever world. No pass can swap or merge two such calls.
Each is pinned to the pass that made it, so the partitioner neither moves nor recomputes it.
"""

import operator
from collections.abc import Iterator
from typing import Any, NamedTuple
from weakref import WeakKeyDictionary

import torch
from torch import Tensor, fx
from torch._functorch import config
from torch._subclasses.functional_tensor import FunctionalTensor, PythonFunctionalizeAPI
from torch.fx.experimental import proxy_tensor
from torch.utils.checkpoint import CheckpointPolicy

# With a memory budget of 0 the partitioner would save the inputs alone, whatever is pinned.
LEAST_BUDGET = 1e-9

_library = torch.library.Library("ferry", "FRAGMENT")  # type: ignore[no-untyped-call]
# A copy that no pass removes.
_library.define("keep(Tensor result) -> Tensor")  # type: ignore[no-untyped-call]
_library.impl("keep", torch.clone, "CompositeExplicitAutograd")  # type: ignore[no-untyped-call]


class _Link(NamedTuple):
    backward: bool
    result: Tensor  # beneath functionalization, so later changes to it do not show


_last: WeakKeyDictionary[Any, _Link] = WeakKeyDictionary()  # by tracer


class _Pinned(dict[str, Any]):
    """A node's metadata, which PyTorch would rewrite for checkpoints and for the forward pass."""

    def __setitem__(self, key: str, value: Any) -> None:
        if key not in ("partitioner_tag", "recompute") or key not in self:
            super().__setitem__(key, value)


def _pin(node: fx.Node, backward: bool) -> None:
    tag = "must_be_in_backward" if backward else "must_be_in_forward"
    node.meta = _Pinned(node.meta, partitioner_tag=tag, recompute=CheckpointPolicy.MUST_SAVE)
    if config.activation_memory_budget == 0:
        node.meta["memory_budget"] = LEAST_BUDGET


def _pin_newest(graph: fx.Graph, target: Any, backward: bool) -> None:
    """A call that writes to `out` is the first argument of its node."""
    node = next(n for n in reversed(graph.nodes) if any(x is target for x in (n.target, *n.args)))
    for each in (node, *(user for user in node.users if user.target is operator.getitem)):
        _pin(each, backward)


def _tangents(graph: fx.Graph) -> Iterator[fx.Node]:
    return (node for node in graph.find_nodes(op="placeholder") if "tangents" in node.name)


def _is_past_forward(graph: fx.Graph) -> bool:
    """AOTAutograd tags every node that there is when the forward pass ends."""
    return any("partitioner_tag" in node.meta for node in _tangents(graph))


def _has_budget(graph: fx.Graph) -> bool:
    """Whether the partitioner may save only those pinned nodes that have a single result."""
    annotations = fx.traceback.get_current_meta().get("custom", ())
    limited = config.activation_memory_budget < 1 or any("budget" in str(a) for a in annotations)
    return limited and any(_tangents(graph))


def _predecessor(tracer: Any, backward: bool) -> Tensor | None:
    last = _last.get(tracer)
    if last is not None and last.backward == backward:
        return last.result
    if not backward:
        return None
    # The partitioner drops the nodes before the first use of a tangent, if they have no users.
    tangent = next(_tangents(tracer.graph))
    tracked = tracer.tensor_tracker.items()
    return next((tensor for tensor, slot in tracked if slot.proxy.node is tangent), None)


def _require_top_level() -> None:
    tracer = proxy_tensor._CURRENT_MAKE_FX_TRACER
    if tracer is not None and tracer.parent_tracer is not None:
        raise NotImplementedError(
            "the compiler cannot keep Ferry's calls in order inside torch.cond, while_loop, scan, "
            "map and the like; use Python's own if and for"
        )


def trace(mode: Any, twin: Any, gradient: bool, args: tuple[Any, ...]) -> Any:
    """Functionalizes a call as its twin. `args` begin with the world."""

    def emit(target: Any, *args: Any) -> Any:
        return mode.__torch_dispatch__(target, (FunctionalTensor,), args)

    proxy = proxy_tensor.get_proxy_mode()
    if proxy is None:  # AOTAutograd first runs the function for its shapes alone
        return emit(twin, gradient, *args, None)
    _require_top_level()
    tracer, graph = proxy.tracer, proxy.tracer.graph
    layer: Any = PythonFunctionalizeAPI(mode)
    backward = _is_past_forward(graph)
    limited = not backward and _has_budget(graph)

    if limited and twin._schema.is_mutable:  # its node would have two results: `out` and a byte
        returning = getattr(torch.ops.ferry, twin._opname.replace("_out", "")).default
        result = trace(mode, returning, gradient, args[:-1])
        with mode:
            args[-1].copy_(result)
        return result

    result = emit(twin, gradient, *args, layer.wrap_tensors(_predecessor(tracer, backward)))
    _pin_newest(graph, twin, backward)
    several = isinstance(result, tuple)
    if limited and several:
        kept = []
        for each in result:
            kept.append(emit(torch.ops.ferry.keep.default, each))
            _pin_newest(graph, torch.ops.ferry.keep.default, backward)
        result = tuple(kept)
    _last[tracer] = _Link(backward, layer.unwrap_tensors(result[0] if several else result))
    return result
