"""Has a model's gated MLPs compute silu(gate) * up in one kernel, where no gradient is wanted.

Every rank has all tokens, so nothing is gathered: the kernel is that of a world of one rank. A
backward pass needs gate and up, so training keeps the model's own code.
"""

import copy
import operator
from functools import partial
from typing import Any, NamedTuple

import torch
import torch.distributed as dist
from torch import Tensor, fx, nn
from torch.nn.functional import silu
from torch.nn.modules import module as all_modules

from ferry._core.member import members
from ferry._layers import products
from ferry._layers.linear import ColumnParallelLinear
from ferry._operators.autograd import wants_gradient
from ferry._world import World

_lone_worlds: dict[str, World] = {}  # by the name of the world that each serves


class Mlp(NamedTuple):
    """The names of the children in down(silu(gate(x)) * up(x))."""

    gate: str
    up: str
    down: str


class _Tracer(fx.Tracer):
    def is_leaf_module(self, module: nn.Module, _path: str) -> bool:
        return isinstance(module, nn.Linear)


def _has_hooks(module: nn.Module) -> bool:
    return bool(module._forward_hooks or module._forward_pre_hooks) or "forward" in vars(module)


def read(module: nn.Module) -> Mlp | None:
    """If its forward is just that, with no bias before the activation."""
    # Tracing would run the hooks.
    if any(map(_has_hooks, module.modules())):
        return None
    try:
        nodes = list(_Tracer().trace(copy.copy(module)).nodes)  # which may set attributes
    except Exception:  # code that cannot be traced fails in any way
        return None
    if len(nodes) != len(("x", "gate", "silu", "up", "product", "down", "output")):
        return None
    x, product, down, output = nodes[0], *nodes[-3:]
    if product.target is not operator.mul or down.args != (product,) or output.args != (down,):
        return None
    for activation, up in (product.args, product.args[::-1]):
        if getattr(activation, "target", None) is not silu or not isinstance(up, fx.Node):
            continue
        gate = activation.args[0]
        calls = all(each.op == "call_module" and not each.kwargs for each in (gate, up, down))
        if x.op == "placeholder" and calls and gate.args == up.args == (x,) and gate is not up:
            mlp = Mlp(gate.target, str(up.target), down.target)
            biased = any(module.get_submodule(name).bias is not None for name in mlp[:2])
            return None if biased or "." in "".join(mlp) else mlp
    return None


def _lone_world(world: World) -> World:
    if world.ranks == 1:
        return world
    for name in _lone_worlds.keys() - members.keys():
        _lone_worlds.pop(name).close()
    if world.name not in _lone_worlds:
        group = dist.ProcessGroup(dist.HashStore(), 0, 1)  # type: ignore[attr-defined]
        _lone_worlds[world.name] = World(
            group, world.device, workspace_bytes=0, settings="measure=0", tuning_table=""
        )
    return _lone_worlds[world.name]


def install(mlps: dict[nn.Module, Mlp], world: World) -> None:
    """On modules whose layers have been sharded."""
    for module, mlp in mlps.items():
        skipped = {name: child for name, child in module.named_children() if name != mlp.down}
        module.forward = partial(_forward, module, mlp, skipped, _lone_world(world))


def _is_as_it_was(module: nn.Module, skipped: dict[str, nn.Module]) -> bool:
    """Whether nobody has replaced or hooked the children that the kernel stands for."""
    if all_modules._global_forward_hooks or all_modules._global_forward_pre_hooks:
        return False
    for name, child in skipped.items():
        if module._modules[name] is not child or _has_hooks(child):
            return False
    return True


def _forward(
    module: Any, mlp: Mlp, skipped: dict[str, Any], lone: World, *args: Any, **kwargs: Any
) -> Any:
    gate: ColumnParallelLinear = skipped[mlp.gate]
    up: ColumnParallelLinear = skipped[mlp.up]
    if (
        len(args) == 1
        and not kwargs
        and type(args[0]) is Tensor
        and gate.bias is None
        and up.bias is None
        and not wants_gradient(args[0], gate.weight, up.weight)
        and _is_as_it_was(module, skipped)
    ):
        (x, gate_weight, _), _ = gate._read(args[0], None)
        (x_of_up, up_weight, _), _ = up._read(x, None)
        if x.dtype in (torch.bfloat16, torch.float16) and x_of_up.dtype == x.dtype:
            weights = gate_weight.contiguous(), up_weight.contiguous()
            hidden = lone.ag_gemm_swiglu(products.as_matrix(x), *weights)
            return module._modules[mlp.down](hidden.view(*x.shape[:-1], hidden.shape[1]))
    return type(module).forward(module, *args, **kwargs)
