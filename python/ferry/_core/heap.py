"""Tensors in the symmetric heap."""

import ctypes
import math
import weakref
from dataclasses import replace

import torch
from torch import Tensor

from ferry import _c
from ferry._c import Error, lib
from ferry._core import calls, private
from ferry._core.member import Member, after_enqueuing


def empty(member: Member, shape: tuple[int, ...], dtype: torch.dtype) -> Tensor:
    """Collective. The tensor's storage keeps the block, and the C world, alive."""
    member.require_no_capture("empty()")
    size = math.prod(shape) * dtype.itemsize
    request = calls.tag_of(shape, dtype)
    member.take_turn()
    try:
        blocks = member.blocks.copy()
        gathered = _all_gather(member, [request, *blocks.values()])
        with after_enqueuing(member.name):
            requests, *users = zip(*gathered.tolist(), strict=True)
            member.check()
            if others := [peer for peer, theirs in enumerate(requests) if theirs != request]:
                raise Error(
                    f"ranks disagree on empty(): rank {member.rank} asks for {shape} of {dtype}, "
                    f"and rank {others[0]} for another shape or type",
                    "mismatch",
                )
            # Tensors die at different times on different ranks, yet all must free the same blocks.
            _free(member, [at for at, used in zip(blocks, users, strict=True) if not any(used)])
            block = _allocate(member, max(size, dtype.itemsize))
            return block[:size].view(dtype).view(shape).detach()
    finally:
        member.end_turn()


def _all_gather(member: Member, row: list[int]) -> Tensor:
    """Requests travel as data, since tags that differ would cost the ranks their world."""
    mine = torch.tensor([row], dtype=torch.int64, device=member.device)
    call = calls.plan_collective(member, "all_gather", mine, None, None)
    call = replace(call, tag=calls.tag_of("empty"))  # it pairs with no all-gather of the program
    everyones = mine.new_empty(call.result)
    calls.run_collective(member, call, mine, everyones)
    return everyones


def _free(member: Member, addresses: list[int]) -> None:
    if addresses and member.on_gpu:
        torch.cuda.synchronize(member.device)  # work on any stream may use a dead tensor's block
    for address in addresses:
        if status := lib.ferry_free(member.handle, address):
            member.fail(status)
        del member.blocks[address]


def _allocate(member: Member, size: int) -> Tensor:
    with private.needed_by("World.empty()"):
        storage_at = torch._C._construct_storage_from_data_pointer
    pointer = ctypes.c_void_p()
    if status := lib.ferry_alloc(member.handle, _c.MEMORY_DEVICE, size, ctypes.byref(pointer)):
        member.fail(status)
    assert pointer.value is not None
    member.blocks[pointer.value] = False  # every rank must list it, even if the next line raises
    storage = storage_at(pointer.value, member.device, size)
    block = torch.empty(0, dtype=torch.uint8, device=member.device).set_(storage)
    member.blocks[pointer.value] = True
    weakref.finalize(block.untyped_storage(), member.release, pointer.value).atexit = False
    return block
