"""Sequence-parallel linear layers. The sequence is the first dimension, and features the last."""

import math
from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor, nn
from torch.distributed.tensor import DTensor, Placement, Replicate, Shard

from ferry._core import shapes
from ferry._core.shapes import Counts
from ferry._layers import conversion, shards, stored, tools
from ferry._layers.recut import moves, recut
from ferry._operators.autograd import call, refused
from ferry._world import World


class _ParallelLinear(nn.Module):
    weight: DTensor
    bias: DTensor | None

    def __init__(self, linear: nn.Linear, world: World, split_dim: int) -> None:
        super().__init__()
        if not isinstance(world, World):
            raise TypeError(f"world must be a ferry.World, not {type(world).__name__}")
        try:
            conversion.require_plain(linear)
        except (TypeError, ValueError) as error:
            refused(world.name, error)  # the other ranks may be fetching the bias
            raise
        self.world = world
        self.out_features, self.in_features = linear.weight.shape
        own_reset = type(linear).reset_parameters is not nn.Linear.reset_parameters
        self._initialised_by = type(linear).__name__ if own_reset else None

        total = linear.weight.shape[split_dim]
        features, self._held = world.split(total), shards.chunks(total, world.ranks)
        self._input_width = features[world.rank] if split_dim == 1 else self.in_features
        self._cuts_differ = features != self._held
        self._to_held, self._from_held = moves(features, self._held), moves(self._held, features)
        self._placements: dict[str, tuple[Placement, ...]] = {
            "weight": (Shard(split_dim),),
            "bias": (Shard(0) if split_dim == 0 else Replicate(),),
        }
        tools.prepare(shards.mesh_of(world))
        for name in self._placements:
            whole = getattr(linear, name)
            self.register_parameter(name, None if whole is None else self._keep(name, whole))
        conversion.carry_over(linear, self)

    def _keep(self, name: str, whole: Tensor) -> nn.Parameter:
        world, placements, part = self.world, self._placements[name], whole.detach()
        if isinstance(placements[0], Shard):
            part = part.split_with_sizes(self._held, placements[0].dim)[world.rank]
        elif not part.is_meta:  # replicas must be equal, though the ranks' seeds were not
            part = world.all_gather(part.to(world.device).contiguous()[None])[0]
        device = part.device if part.is_meta else world.device
        part = part.to(device, copy=True, memory_format=torch.contiguous_format)
        dense = torch.empty(whole.shape, device="meta")
        shard = shards.wrap(part, shards.mesh_of(world), placements, dense)
        return nn.Parameter(shard, whole.requires_grad)

    def register_parameter(self, name: str, param: nn.Parameter | None) -> None:
        if name in self._placements and param is not None and not isinstance(param, DTensor):
            raise TypeError(
                f"{name} must be a DTensor; to give it a plain tensor's values, use "
                f"load_state_dict() or {name}.data.copy_()"
            )
        if name in self._placements and isinstance(param, DTensor):
            place = param.device_mesh.get_coordinate()
            if place and place[-1] != self.world.rank and isinstance(param.placements[-1], Shard):
                raise ValueError(f"{name} is rank {place[-1]}'s part, not rank {self.world.rank}'s")
        super().register_parameter(name, param)

    def reset_parameters(self) -> None:
        """Collective. Draws what nn.Linear would, and keeps this rank's part."""
        if self._initialised_by is not None:
            raise NotImplementedError(
                f"the layer was made from a {self._initialised_by}, whose own reset_parameters "
                "it lacks; use torch.nn.init on its parameters"
            )
        nn.Linear.reset_parameters(self)  # type: ignore[arg-type]

    def _apply(self, fn: Callable[[Tensor], Tensor], recurse: bool = True) -> Any:
        """PyTorch swaps a DTensor for its conversion, which fails once it has been compiled."""
        done = {n: p for n, p in self._parameters.items() if _convert_in_place(p, fn)}
        self._parameters.update(dict.fromkeys(done))
        try:
            return super()._apply(fn, recurse)  # type: ignore[no-untyped-call]
        finally:
            self._parameters.update(done)

    def __setstate__(self, state: dict[str, Any]) -> None:
        super().__setstate__(state)  # type: ignore[no-untyped-call]
        tools.prepare(self.weight.device_mesh)

    def _load_from_state_dict(self, *args: Any) -> None:
        # After all other hooks, which may rename keys or, as FSDP2's, replace the parameters.
        with self.register_load_state_dict_pre_hook(_fit_stored):  # type: ignore[no-untyped-call]
            super()._load_from_state_dict(*args)

    def extra_repr(self) -> str:
        return (
            f"in_features={self.in_features}, out_features={self.out_features}, "
            f"bias={self.bias is not None}, rank={self.world.rank}, ranks={self.world.ranks}"
        )

    def _local(self, name: str, parameter: Tensor) -> Tensor:
        placements = self._placements[name]
        if not isinstance(parameter, DTensor) or parameter.placements != placements:
            raise TypeError(f"{name} must be a DTensor with the placements {placements}")
        return shards.local(parameter)

    def _operands(
        self, input: Tensor, counts: Counts, whole: bool
    ) -> tuple[Tensor, Tensor, Tensor | None, list[int]]:
        """The input as a matrix, the local weight and bias, and each rank's sequence length."""
        world = self.world
        try:
            weight, bias = self._local("weight", self.weight), self.bias
            own_bias = None if bias is None else self._local("bias", bias)
            if isinstance(input, DTensor):
                raise TypeError("input must be this rank's plain tensor, not a DTensor")
            shapes.require_tensor("input", input, world.device)
            shapes.require_gemm_type("weight", weight)
            shapes.require_like("input", input, "weight", weight)
            if input.dim() < 2 or input.shape[-1] != self._input_width:
                how = ", with the features divided as World.split() says" if whole else ""
                raise ValueError(
                    f"input has the shape {tuple(input.shape)}; "
                    f"it must be (sequence, ..., {self._input_width}){how}"
                )
            read = shapes.shares if whole else shapes.shards
            lengths = read(world, "counts", counts, input.shape[0], "positions in input")
        except (TypeError, ValueError) as error:
            refused(world.name, error)
            raise
        return input.flatten(0, -2).contiguous(), weight, own_bias, lengths


@torch.no_grad()
def _convert_in_place(parameter: Tensor | None, convert: Callable[[Tensor], Tensor]) -> bool:
    """PyTorch cannot do so to or from the meta device."""
    if parameter is None or parameter.is_meta or (converted := convert(parameter)).is_meta:
        return False
    parameter.data = converted
    if parameter.grad is not None:
        parameter.grad.data = convert(parameter.grad)
    return True


def _fit_stored(layer: nn.Module, state: dict[str, Any], prefix: str, *reports: Any) -> None:
    errors: list[str] = reports[-1]
    for name, parameter in layer._parameters.items():
        key = prefix + name
        if isinstance(parameter, DTensor) and isinstance(state.get(key), Tensor):
            try:
                state[key] = stored.fit(key, state[key], parameter)
            except ValueError as error:
                errors.append(str(error))
                state[key] = parameter.detach()  # or PyTorch would report it a second time


def _rows(lengths: list[int], batch: list[int]) -> list[int]:
    size = math.prod(batch)
    return [length * size for length in lengths]


class ColumnParallelLinear(_ParallelLinear):
    """This rank's output features of `linear`, which must be the same on every rank.

    [own sequence, ..., in] -> [sequence, ..., own out], by AG-GEMM.
    """

    def __init__(self, linear: nn.Linear, world: World) -> None:
        super().__init__(linear, world, 0)

    def forward(self, input: Tensor, counts: Counts = None) -> Tensor:
        """`counts` has each rank's length of the sequence, and is needed if they differ."""
        a, weight, bias, lengths = self._operands(input, counts, False)
        batch = list(input.shape[1:-1])
        rows = _rows(lengths, batch)
        c = call("ag_gemm", self.world.name, a, weight, bias, rows, self._held, batch)
        if self._cuts_differ:
            c = recut(c, self.world, self._from_held, self._to_held)
        return c.view(sum(lengths), *batch, c.shape[1])


class RowParallelLinear(_ParallelLinear):
    """This rank's input features of `linear`, which must be the same on every rank.

    [sequence, ..., own in] -> [own sequence, ..., out], by GEMM-RS. Every rank holds the whole
    bias, and gets its whole gradient.
    """

    def __init__(self, linear: nn.Linear, world: World) -> None:
        super().__init__(linear, world, 1)

    def forward(self, input: Tensor, counts: Counts = None) -> Tensor:
        """`counts` has each rank's length of the sequence; by default as World.split() says."""
        a, weight, bias, lengths = self._operands(input, counts, True)
        if self._cuts_differ:
            a = recut(a, self.world, self._to_held, self._from_held)
        batch = list(input.shape[1:-1])
        rows = _rows(lengths, batch)
        c = call("gemm_rs", self.world.name, a, weight, bias, rows, self._held, batch)
        return c.view(lengths[self.world.rank], *batch, c.shape[1])
