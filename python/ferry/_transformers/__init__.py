"""Shards a transformers model by its own tp_plan. Importing this does not import transformers."""

from functools import partial
from itertools import chain
from typing import Any, TypeVar

import torch
from torch import Tensor, nn

from ferry._layers import in_place, replicas, worlds
from ferry._layers.linear import require_world
from ferry._layers.module import ShardedModule
from ferry._operators.autograd import refused, wants_gradient
from ferry._transformers import agreement, methods, plan, swiglu
from ferry._world import World

_Model = TypeVar("_Model", bound=nn.Module)


def parallelize(model: _Model, world: World | None = None) -> _Model:
    """Shards `model` in place, as its `tp_plan` says, and returns it. All ranks call it.

    The model then has rank 0's weights, on the world's device. Every rank must give it the same
    inputs, and gets the same outputs. A model that is refused is left as it was.

    Args:
        world: by default, that of all the job's processes, on each one's GPU if there is one.
    """
    if world is not None:
        require_world(world)
    try:
        if not isinstance(model, nn.Module):
            raise TypeError(f"model must be a torch.nn.Module, not {type(model).__name__}")
        if _is_sharded(model, world):
            return model
        steps = plan.read(model, worlds.job_ranks() if world is None else world.ranks)
    except (TypeError, ValueError) as error:
        if world is not None:
            refused(world.name, error)
        raise
    if world is None:
        world = worlds.job_world(next(model.parameters()).device)
    with torch.inference_mode(False), torch.no_grad():
        agreement.copy_first_rank(model, world)
        _shard(model, world, steps)
    methods.install(model, world)
    return model


def _is_sharded(model: nn.Module, world: World | None) -> bool:
    layers = [module for module in model.modules() if isinstance(module, ShardedModule)]
    if layers and "_ferry_world" not in vars(model):
        raise ValueError("model has parallel layers already, so a part of it has been sharded")
    if layers and world is not None and world.name != layers[0].world.name:
        raise ValueError(f"model is sharded already, over {layers[0].world}")
    return bool(layers)


def _shard(model: nn.Module, world: World, steps: plan.Steps) -> None:
    ties = [holders for holders in plan.holders(model) if len(holders) > 1]
    for module, cut in steps.cuts.items():
        in_place.shard(module, world, cut.dim, cut.all_features)
    for (first, its_name), *others in ties:
        for module, name in others:
            setattr(module, name, getattr(first, its_name))
    for norm in steps.head_norms:
        norm.forward = partial(_norm_own_heads, norm, world)
    for projection, width in steps.shared_keys.items():
        projection.register_forward_hook(partial(_share_key, world, width))
    swiglu.install(steps.gated_mlps, world)
    tensors = chain(model.parameters(), model.buffers())
    if any(not tensor.is_meta and tensor.device != world.device for tensor in tensors):
        model._apply(lambda t: t if t.is_meta else t.to(world.device))  # type: ignore[no-untyped-call]
    vars(model)["_ferry_world"] = world


def _norm_own_heads(norm: Any, world: World, *args: Any, **kwargs: Any) -> Any:
    """Its parameters serve all heads, so their gradients are summed over the ranks.

    A hook on a parameter would be lost with it, as in to_empty() and under FSDP2.
    """
    own = {name: p for name, p in norm._parameters.items() if wants_gradient(p)}
    for name, parameter in own.items():
        norm._parameters[name] = replicas.sum_gradient(parameter, world)
    try:
        return type(norm).forward(norm, *args, **kwargs)
    finally:
        for name, parameter in own.items():
            norm._parameters[name] = parameter


def _share_key(world: World, width: int, _module: nn.Module, _args: Any, output: Tensor) -> Tensor:
    """In latent attention, the last features of this projection are a part of every head's key."""
    if not wants_gradient(output):
        return output
    latent, key = output.split_with_sizes([output.shape[-1] - width, width], -1)
    return torch.cat([latent, replicas.sum_gradient(key, world)], -1)
