"""Fits a stored tensor to a layer's parameter, whichever way it was cut when it was saved."""

import torch
import torch.distributed as dist
from torch import Tensor
from torch.distributed.tensor import DTensor, Shard

from ferry._core import shapes
from ferry._layers import shards


def _fit_dtensor(name: str, stored: DTensor, model: DTensor) -> Tensor:
    if stored.shape != model.shape:
        raise ValueError(
            f"{name} has the shape {tuple(stored.shape)}; it must be {tuple(model.shape)}"
        )
    if all(placement.is_replicate() for placement in stored.placements):
        return shards.part_of(stored._local_tensor, model)

    # A pickled mesh remembers the rank that saved it.
    def place(tensor: DTensor) -> str:
        mesh = tensor.device_mesh
        at = tuple(mesh.get_coordinate() or ())
        return f"part {at} of a mesh of {tuple(mesh.shape)}, placed as {tuple(tensor.placements)}"

    if place(stored) != place(model):
        raise ValueError(
            f"{name} is {place(stored)}, but this rank needs {place(model)}; load each rank's own "
            "file, or whole tensors, or use torch.distributed.checkpoint"
        )
    return stored._local_tensor


def _fit_plain(name: str, stored: Tensor, model: DTensor) -> Tensor:
    if stored.shape == model.shape:
        return shards.part_of(stored, model)
    mesh, placement = model.device_mesh, model.placements[-1]
    wanted = f"it must be {tuple(model.shape)}"
    if not isinstance(placement, Shard):
        raise ValueError(f"{name} has the shape {tuple(stored.shape)}; {wanted}")
    dim, group = placement.dim, mesh.get_group(mesh.ndim - 1)
    counts = shapes.split(model.shape[dim], group.size())

    def require_part(rank: int, part: Tensor) -> None:
        shape = (*model.shape[:dim], counts[rank], *model.shape[dim + 1 :])
        if part.shape != shape:
            raise ValueError(
                f"{name} has the shape {tuple(part.shape)} on rank {rank}; {wanted}, or {shape} "
                "for that rank's part as World.split() says"
            )

    if mesh.ndim == 1 and counts == shards.chunks(model.shape[dim], group.size()):
        require_part(group.rank(), stored)
        return stored
    # Some of this rank's part was saved by others. Each rank sees every shape, so all refuse alike.
    parts = [stored] * group.size()
    with torch.inference_mode(False):  # gloo's threads cannot write to tensors made in it
        mine = stored if stored.is_meta else stored.to("cpu", copy=True)
        dist.all_gather_object(parts, mine, group)
    for rank, part in enumerate(parts):
        require_part(rank, part)
    return shards.part_of(torch.cat(parts, dim), model)


def needs_fitting(value: Tensor, model: DTensor) -> bool:
    """Whether it is a plain tensor, or a DTensor that another rank saved."""
    if not isinstance(value, DTensor):
        return True
    theirs, mine = value.device_mesh, model.device_mesh
    return theirs.get_coordinate() != mine.get_coordinate() and theirs.shape == mine.shape


def fit(name: str, stored: Tensor, model: DTensor) -> DTensor:
    """`stored`, cut as `model` and in its own type.

    It may be this rank's DTensor, the whole tensor, or a plain part as World.split() says,
    which is what release 0.1 saved. Only the last can make this collective.
    """
    if isinstance(stored, DTensor):
        part = _fit_dtensor(name, stored, model).detach()
    else:
        part = _fit_plain(name, stored.detach(), model)
    if not part.is_meta:
        part = part.to(model.device_mesh.device_type if model.is_meta else model.device)
    dense = torch.empty(model.shape, device="meta")
    return shards.wrap(part.contiguous(), model.device_mesh, model.placements, dense)
