"""A small model and its sharded twin."""

import copy

import torch
from parts import assert_same
from torch import nn
from torch.distributed.tensor import DTensor

import ferry

FEATURES = 6
# On three ranks: even; a rank with none; and two that split() and DTensor cut differently.
HIDDEN = [6, 2, 4, 7]


def whole_model(device, hidden, seed=0, dtype=torch.float32):
    """It has plain parameters beside the layers', as any real model does."""
    torch.manual_seed(seed)
    with torch.device(device):
        up, down = nn.Linear(FEATURES, hidden), nn.Linear(hidden, FEATURES)
        return nn.Sequential(nn.LayerNorm(FEATURES), up, down).to(dtype)


def sharded(whole, world):
    norm, up, down = whole
    column, row = ferry.ColumnParallelLinear(up, world), ferry.RowParallelLinear(down, world)
    return nn.Sequential(copy.deepcopy(norm), column, row)


def twins(world, hidden=7, seed=0, dtype=torch.float32):
    whole = whole_model(world.device, hidden, seed, dtype)
    return sharded(whole, world), whole


def full(tensor):
    return tensor.full_tensor() if isinstance(tensor, DTensor) else tensor


def give_gradients(draw, *models, scale=1):
    for parameters in zip(*(model.parameters() for model in models), strict=True):
        gradient = draw(*parameters[0].shape, dtype=parameters[0].dtype) * scale
        for parameter in parameters:
            parameter.grad = torch.empty_like(parameter).copy_(gradient)


def assert_twins(model, whole, compare=assert_same):
    state = {key: full(value) for key, value in model.state_dict().items()}
    compare(state, dict(whole.state_dict()))
