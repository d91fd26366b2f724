"""The layers' parameters as DTensors: their mesh, their cut, and their local parts."""

import gc
import weakref
from typing import Any

import torch
import torch.distributed as dist
from torch import Tensor
from torch.distributed.device_mesh import DeviceMesh
from torch.distributed.tensor import DTensor, Placement, Replicate, distribute_tensor
from torch.distributed.tensor._dtensor_spec import DTensorSpec, TensorMeta

from ferry._core.member import find
from ferry._world import World

_meshes: weakref.WeakKeyDictionary[World, DeviceMesh] = weakref.WeakKeyDictionary()
# The meshes that have layers, and their groups' names.
_claimed: weakref.WeakSet[DeviceMesh] = weakref.WeakSet()
_groups: set[str] = set()


def _groups_of(mesh: DeviceMesh) -> list[str]:
    return getattr(mesh, "_dim_group_names", [])


def _describes(mesh: DeviceMesh, group: dist.ProcessGroup) -> bool:
    """A mesh from another rank's file, or of a destroyed group, may have the group's name too."""
    if group.group_name not in _groups_of(mesh):
        return False
    dim, place = _groups_of(mesh).index(group.group_name), mesh.get_coordinate()
    known = getattr(mesh, "_pg_registry", {}).get(group.group_name, group)
    if known is not group or place is None:
        return False
    return (place[dim], mesh.size(dim)) == (group.rank(), group.size())


def _find_mesh(group: dist.ProcessGroup, device_type: str) -> DeviceMesh:
    """FSDP2 can only add a dimension of the mesh that the group came from.

    A group does not know its mesh, and PyTorch keeps no list of them, so the collector's is read.
    """
    roots = [
        mesh
        for mesh in gc.get_objects()
        if type(mesh) is DeviceMesh and _describes(mesh, group) and mesh.device_type == device_type
    ]
    # Only the default group can be in several. Every rank must choose alike.
    for root in sorted(roots, key=lambda mesh: (-mesh.ndim, mesh.mesh_dim_names or ())):
        if root.ndim == 1:
            return root
        if root.mesh_dim_names:
            return root[root.mesh_dim_names[_groups_of(root).index(group.group_name)]]
    return DeviceMesh.from_group(group, device_type)


def _forget_cached_meshes() -> None:
    """An operator's result gets the first equal mesh that it saw, even of a destroyed group."""
    cache: Any = DTensor._op_dispatcher.sharding_propagator.propagate_op_sharding
    cache.cache_clear()
    torch._C._clear_DTensor_sharding_propagator_cache()


def mesh_of(world: World) -> DeviceMesh:
    group = find(world.name).group
    if world not in _meshes:
        with torch.device("cpu"):  # a mesh computes with tensors, and the default may be meta
            _meshes[world] = _find_mesh(group, world.device.type)
        _forget_cached_meshes()
    return _meshes[world]


def claim(mesh: DeviceMesh) -> None:
    _claimed.add(mesh)
    _groups.update(_groups_of(mesh)[-1:])


def has_claimed_group(mesh: DeviceMesh) -> bool:
    """FSDP2 puts its dimensions before a layer's."""
    return not _groups.isdisjoint(_groups_of(mesh)[-1:])


def is_claimed(mesh: DeviceMesh) -> bool:
    """An operator's result may have any equal mesh."""
    return has_claimed_group(mesh) or mesh in _claimed


def is_ours(value: object) -> bool:
    """Whether it is a DTensor on the group of a layer, as are its gradients and their moments."""
    return isinstance(value, DTensor) and is_claimed(value.device_mesh)


def chunks(total: int, ranks: int) -> list[int]:
    """Each rank's part under a Shard placement: 10 is 3, 3, 3, 1, where split() has 3, 3, 2, 2."""
    most = -(-total // ranks)
    return [max(0, min(most, total - most * rank)) for rank in range(ranks)]


def wrap(
    part: Tensor, mesh: DeviceMesh, placements: tuple[Placement, ...], whole: Tensor
) -> DTensor:
    """With the shape and strides of `whole`. Unlike from_local(), it leaves `part` where it is."""
    meta = TensorMeta(whole.shape, whole.stride(), part.dtype)
    return DTensor(part, DTensorSpec(mesh, placements, meta), requires_grad=False)


def replica(value: Tensor, model: DTensor) -> DTensor:
    """On the mesh of `model`, with the strides and the memory of `value`."""
    return wrap(value, model.device_mesh, (Replicate(),) * model.device_mesh.ndim, value)


def like(model: DTensor, part: Tensor) -> DTensor:
    """`part` as this rank's of a tensor that is cut and laid out as `model`."""
    if part.dtype != model.dtype:
        return wrap(part, model.device_mesh, model.placements, model)
    return DTensor(part, model._spec, requires_grad=False)


def part_of(whole: Tensor, model: DTensor) -> Tensor:
    """What this rank would hold of `whole`, were it cut as `model`. It does not communicate."""
    cut = distribute_tensor(whole.detach(), model.device_mesh, model.placements, src_data_rank=None)
    return cut._local_tensor


class _Local(torch.autograd.Function):
    """As to_local(), which is slower, and gives an uneven shard's gradient the wrong strides."""

    @staticmethod
    def forward(ctx: Any, parameter: DTensor) -> Tensor:
        ctx.parameter = parameter
        if torch.compiler.is_compiling():
            return parameter.to_local()
        ctx.version = parameter._version
        return parameter._local_tensor.detach()

    @staticmethod
    def backward(ctx: Any, gradient: Tensor) -> DTensor:
        parameter, gradient = ctx.parameter, gradient.contiguous()
        if torch.compiler.is_compiling():
            layout = {"shape": parameter.shape, "stride": parameter.stride()}
            return DTensor.from_local(
                gradient, parameter.device_mesh, parameter.placements, **layout
            )
        # Autograd saved the local part, whose own version an update of the DTensor leaves alone.
        if parameter.dim() == 2 and parameter._version != ctx.version:
            raise RuntimeError(
                "weight has been modified by an inplace operation since the forward pass"
            )
        return like(parameter, gradient)


def local(parameter: DTensor) -> Tensor:
    """This rank's part, through which a gradient reaches the parameter."""
    if parameter.requires_grad and torch.is_grad_enabled():
        part: Tensor = _Local.apply(parameter)  # type: ignore[no-untyped-call]
        return part
    return parameter.to_local() if torch.compiler.is_compiling() else parameter._local_tensor
