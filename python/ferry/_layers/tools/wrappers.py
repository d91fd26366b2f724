"""Wraps the methods that would lose a DTensor's values, or fail on it, and that have no hook."""

import functools
from typing import Any

import torch
from torch import Tensor, nn
from torch.distributed.device_mesh import DeviceMesh
from torch.distributed.tensor import DTensor, Shard
from torch.nn.parallel import DistributedDataParallel
from torch.optim import Optimizer

from ferry._layers import shards, stored


def _fit_state(saved: dict[str, Any], optimizer: Optimizer) -> dict[str, Any]:
    state = dict(saved["state"])
    keys = [key for group in saved["param_groups"] for key in group["params"]]
    parameters = [parameter for group in optimizer.param_groups for parameter in group["params"]]
    if len(keys) != len(parameters):
        return saved  # which PyTorch refuses
    for key, parameter in zip(keys, parameters, strict=True):
        if not shards.is_ours(parameter) or key not in state:
            continue
        state[key] = dict(state[key])
        for name, value in state[key].items():
            # Adafactor's factors have shapes and placements of their own.
            factor = isinstance(value, DTensor) and value.shape != parameter.shape
            if isinstance(value, Tensor) and value.dim() > 0 and not factor:
                state[key][name] = stored.fit(f"{name} of parameter {key}", value, parameter)
    return saved | {"state": state}


def _wrap_optimizer_load() -> None:
    """An optimizer takes a stored tensor as it is, though it be plain or another rank's."""
    load = Optimizer.load_state_dict

    @functools.wraps(load)
    def load_state_dict(self: Optimizer, state_dict: dict[str, Any]) -> None:
        # Other libraries' optimizers may keep plain state for a DTensor on purpose.
        bases = [base for base in type(self).__mro__ if base is not Optimizer]
        if not any(base.__module__.startswith("torch.optim.") for base in bases):
            return load(self, state_dict)
        with self.register_load_state_dict_pre_hook(lambda _, saved: _fit_state(saved, self)):
            return load(self, state_dict)

    Optimizer.load_state_dict = load_state_dict  # type: ignore[method-assign]


def _wrap_data() -> None:
    """Assigning to a DTensor's `data` leaves its values as they were."""
    plain: Any = Tensor.data

    def assign(tensor: DTensor, value: Tensor) -> None:
        if not shards.is_ours(tensor) or not isinstance(value, Tensor):
            plain.__set__(tensor, value)
            return
        if not isinstance(value, DTensor) or stored.needs_fitting(value, tensor):
            value = stored.fit("data", value, tensor)
        plain.__set__(tensor, value)
        tensor._local_tensor, tensor._spec = value._local_tensor.detach(), value._spec

    DTensor.data = property(plain.__get__, assign)  # type: ignore[assignment]


def _wrap_mesh_equality() -> None:
    """DTensor caches its results' meshes, so another rank's could take the place of this one's."""
    equal = DeviceMesh.__eq__

    @functools.wraps(equal)
    def __eq__(self: DeviceMesh, other: Any) -> bool:
        if self is other:
            return True
        if not equal(self, other):
            return False
        if self._coordinate_on_dim == other._coordinate_on_dim:
            return True
        return not (shards.has_claimed_group(self) or shards.has_claimed_group(other))

    DeviceMesh.__eq__ = __eq__  # type: ignore[method-assign]


def _wrap_ddp() -> None:
    """It fails obscurely on DTensors, or, given a mesh, makes plain parameters of their parts."""
    create = DistributedDataParallel.__init__

    @functools.wraps(create)
    def __init__(self: Any, module: nn.Module, *args: Any, **kwargs: Any) -> None:
        ignored = getattr(module, "_ddp_params_and_buffers_to_ignore", ())
        for path, child in module.named_modules():
            for name, parameter in child.named_parameters(path, recurse=False):
                if hasattr(child, "world") and shards.is_ours(parameter) and name not in ignored:
                    raise TypeError(
                        f"DistributedDataParallel cannot train {name}, which is a DTensor; make "
                        'the world from mesh["tp"].get_group(), and call '
                        'torch.distributed.fsdp.fully_shard(model, mesh=mesh["dp"])'
                    )
        create(self, module, *args, **kwargs)

    DistributedDataParallel.__init__ = __init__  # type: ignore[method-assign]


def _wrap_full_tensor() -> None:
    """Uneven parts give a whole with gaps, which a broadcast over gloo then takes for values."""
    gather = Shard._to_replicate_tensor

    @functools.wraps(gather)
    def dense(self: Shard, part: Tensor, mesh: DeviceMesh, *args: Any, **kwargs: Any) -> Tensor:
        whole = gather(self, part, mesh, *args, **kwargs)
        return whole.contiguous() if shards.is_claimed(mesh) else whole

    Shard._to_replicate_tensor = dense  # type: ignore[method-assign, assignment]


def install() -> None:
    _wrap_optimizer_load()
    _wrap_data()
    _wrap_mesh_equality()
    _wrap_ddp()
    if torch.__version__ < "2.13":
        _wrap_full_tensor()
