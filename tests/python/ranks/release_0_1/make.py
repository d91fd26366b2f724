"""Wrote this folder's files, with the package and the library of release 0.1:

    torchrun --standalone --nproc-per-node 3 make.py

Each holds, by hidden size, the state dicts of a model and of Adam after one step.
"""

from pathlib import Path

import torch
import torch.distributed as dist
from torch import nn

import ferry

assert ferry.__version__.startswith("0.1.")


def stepped(model):
    optimizer = torch.optim.Adam(model.parameters(), lr=0.1, foreach=False)
    for parameter in model.parameters():
        parameter.grad = parameter.detach().clone()
    optimizer.step()
    return {"model": model.state_dict(), "optimizer": optimizer.state_dict()}


dist.init_process_group("gloo")
mine, unsharded = {}, {}
with ferry.World(device="cpu") as world:
    for hidden in (6, 2, 4, 7):
        torch.manual_seed(0)
        up, down = nn.Linear(6, hidden), nn.Linear(hidden, 6)
        column, row = ferry.ColumnParallelLinear(up, world), ferry.RowParallelLinear(down, world)
        mine[hidden] = stepped(nn.Sequential(nn.LayerNorm(6), column, row))
        unsharded[hidden] = stepped(nn.Sequential(nn.LayerNorm(6), up, down))
torch.save(mine, Path(__file__).with_name(f"rank{world.rank}.pt"))
if world.rank == 0:
    torch.save(unsharded, Path(__file__).with_name("unsharded.pt"))
dist.destroy_process_group()
