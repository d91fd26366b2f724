"""What a call does while Dynamo traces it, which is once for each graph and not for each run."""

import sys
from collections.abc import Iterator
from functools import partial
from typing import Any, NamedTuple

import torch
from torch import fx
from torch._dynamo import config, exc, utils
from torch._dynamo.comptime import ComptimeContext

from ferry._core.member import abandon
from ferry._operators.order import LEAST_BUDGET


class _Call(NamedTuple):
    world: str
    may_break: bool  # whether a graph break would leave it to eager mode


# By the id of each graph in the making, the call that is being traced.
_tracing: dict[int, _Call | None] = {}


def _output_graph(context: ComptimeContext) -> Any:
    return context._i_will_not_complain_if_bc_breaks_InstructionTranslator().output


def begin_call(context: ComptimeContext) -> None:
    """For comptime(), in a function that has the world's name in `world`."""
    output = _output_graph(context)
    if id(output) not in _tracing:
        output.add_graph_finalizer(_finalize)
        output.add_cleanup_hook(partial(_abandon_if_refused, id(output)))
    may_break = not output.root_tx.one_graph and not utils._get_error_on_graph_break()
    _tracing[id(output)] = _Call(context.get_local("world").as_python_constant(), may_break)


def end_call(context: ComptimeContext) -> None:
    _tracing[id(_output_graph(context))] = None


def _abandon_if_refused(graph: int) -> None:
    """A call that is refused in the compiler never runs, unless Dynamo falls back to eager mode."""
    call, error = _tracing.pop(graph), sys.exc_info()[1]
    if call is None or not isinstance(error, exc.TorchRuntimeError | exc.Unsupported):
        return
    falls_back = isinstance(error, exc.Unsupported) or config.suppress_errors
    if not (call.may_break and falls_back):
        abandon(call.world, error)


def _graphs(module: torch.nn.Module) -> Iterator[fx.GraphModule]:
    return (each for each in module.modules() if isinstance(each, fx.GraphModule))


def _calls_ferry(module: torch.nn.Module) -> bool:
    targets = (node.target for each in _graphs(module) for node in each.graph.nodes)
    return any(getattr(target, "namespace", None) == "ferry" for target in targets)


def _inline_regions(module: fx.GraphModule) -> None:
    """A nested_compile_region would be compiled apart, out of reach of order.py."""
    invoke = torch.ops.higher_order.invoke_subgraph
    for node in module.graph.find_nodes(op="call_function", target=invoke):
        region, _identifier, *operands = node.args
        if _calls_ferry(module.get_submodule(region.target)):
            with module.graph.inserting_before(node):
                inlined = module.graph.call_module(region.target, tuple(operands))
            node.replace_all_uses_with(inlined, propagate_meta=True)
            module.graph.erase_node(node)
            if not region.users:
                module.graph.erase_node(region)
            module.recompile()


def _raise_zero_budgets(module: fx.GraphModule) -> None:
    """Those of region_activation_memory_budget, in the versions of PyTorch that have it."""
    key = getattr(fx.traceback, "MEMORY_BUDGET_ANNOTATION_KEY", None)
    for node in module.graph.nodes:
        if node.meta.get("custom", {}).get(key) == 0:
            node.meta["custom"] = {**node.meta["custom"], key: LEAST_BUDGET}


def _finalize(module: fx.GraphModule) -> None:
    for each in _graphs(module):
        _inline_regions(each)
        _raise_zero_budgets(each)
