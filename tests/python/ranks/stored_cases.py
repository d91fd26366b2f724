"""Saving and loading a sharded model."""

import gc
import io
from pathlib import Path

import pytest
import torch
import torch.distributed as dist
import torch.distributed.checkpoint as dcp
from parts import assert_same, own
from torch.distributed.checkpoint.state_dict import (
    StateDictOptions,
    get_state_dict,
    set_model_state_dict,
    set_optimizer_state_dict,
)
from torch.distributed.tensor import DeviceMesh
from torch.testing import assert_close
from twins import HIDDEN, assert_twins, full, give_gradients, sharded, twins, whole_model

RELEASE = Path(__file__).with_name("release_0_1")


@pytest.fixture
def folder(device, tmp_path):
    first = [tmp_path]
    dist.broadcast_object_list(first)
    return first[0]


def step(draw, *pairs):
    give_gradients(draw, *(model for model, _ in pairs))
    for _, optimizer in pairs:
        optimizer.step()
        optimizer.zero_grad()


def with_adam(*models):
    return [(model, torch.optim.Adam(model.parameters(), lr=0.1)) for model in models]


def state_of(model, optimizer):
    return dict(zip(("model", "optimizer"), get_state_dict(model, optimizer), strict=True))


def restore(model, optimizer, state, **options):
    options = StateDictOptions(**options)
    set_model_state_dict(model, state["model"], options=options)
    set_optimizer_state_dict(model, optimizer, state["optimizer"], options=options)


def resume(pair, folder):
    state = state_of(*pair)
    dcp.load(state, checkpoint_id=folder)
    restore(*pair, state)


@pytest.mark.parametrize("hidden", [4, 7])
def test_a_checkpoint_resumes_on_any_number_of_ranks(world, solo, draw, folder, hidden):
    saved, whole = with_adam(*twins(world, hidden))
    step(draw, saved, whole)
    dcp.save(state_of(*saved), checkpoint_id=folder / "sharded")
    dcp.save(state_of(*whole), checkpoint_id=folder / "whole")
    three, unsharded = twins(world, hidden, seed=1)
    *others, last = with_adam(
        three, twins(solo, hidden, 1)[0], unsharded, twins(world, hidden, 1)[0]
    )
    for other in others:
        resume(other, folder / "sharded")
    resume(last, folder / "whole")
    step(draw, whole, *others, last)
    for model, _ in (*others, last):
        assert_twins(model, whole[0], assert_close)


@pytest.mark.parametrize("broadcast", [False, True])
def test_full_state_dicts(world, draw, broadcast):
    saved, whole, other = with_adam(*twins(world), twins(world, seed=1)[0])
    step(draw, saved, whole)
    model, optimizer = get_state_dict(*saved, options=StateDictOptions(full_state_dict=True))
    assert_close(model, dict(whole[0].state_dict()))
    if broadcast and world.rank != 0:
        model, optimizer = {}, {}
    state = {"model": model, "optimizer": optimizer}
    restore(*other, state, full_state_dict=True, broadcast_from_rank0=broadcast)
    step(draw, whole, other)
    assert_twins(other[0], whole[0], assert_close)


@pytest.mark.parametrize("hidden", HIDDEN)
def test_what_the_release_saved_still_loads(world, draw, hidden):
    """The folder's make.py says what the files hold."""
    stored = torch.load(RELEASE / f"rank{world.rank}.pt")[hidden]
    expected = torch.load(RELEASE / "unsharded.pt")[hidden]
    pairs = with_adam(*twins(world, hidden, seed=1))
    for (model, optimizer), state in zip(pairs, (stored, expected), strict=True):
        model.load_state_dict(state["model"])
        optimizer.load_state_dict(state["optimizer"])
    (model, optimizer), (whole, _) = pairs
    assert_twins(model, whole)
    for key, moments in optimizer.state_dict()["state"].items():
        assert_same(full(moments["exp_avg"]).cpu(), expected["optimizer"]["state"][key]["exp_avg"])
    step(draw, *pairs)
    assert_twins(model, whole, assert_close)


@pytest.mark.parametrize("assign", [False, True])
@pytest.mark.parametrize("hidden", [1, 7])
def test_a_whole_layer_and_a_ranks_own_file_load(world, hidden, assign):
    saved, whole = twins(world, hidden)
    file = io.BytesIO()
    torch.save(saved.state_dict(), file)
    file.seek(0)
    for state in (whole.state_dict(), torch.load(file)):
        model = sharded(whole_model("meta" if assign else world.device, hidden, 1), world)
        model.load_state_dict(state, assign=assign)
        assert_twins(model, whole)


def test_another_ranks_file_is_refused(world, draw, folder):
    [(model, optimizer)] = pairs = with_adam(twins(world, 6)[0])
    step(draw, *pairs)
    torch.save((model.state_dict(), optimizer.state_dict()), folder / str(world.rank))
    dist.barrier()
    weights, moments = torch.load(folder / str((world.rank + 1) % world.ranks))
    with pytest.raises(RuntimeError, match=r"1\.weight is part \(\d,\) of a mesh of \(3,\)"):
        model.load_state_dict(weights)
    with pytest.raises(ValueError, match="exp_avg of parameter 2 is part"):
        optimizer.load_state_dict(moments)


def test_another_ranks_tensors_never_pass_for_this_ranks(world, folder):
    model, whole = twins(world, 9)
    torch.save(model.state_dict(), folder / str(world.rank))
    dist.barrier()
    theirs = torch.load(folder / str((world.rank + 1) % world.ranks))
    # PyTorch caches an operator's mesh, whether it sees this rank's tensor first or the other's.
    model[1].weight.detach().clone()
    for converted in (theirs["1.weight"].clone(), theirs["1.weight"].double().detach()):
        with pytest.raises(RuntimeError, match="is part"):
            model.load_state_dict({"1.weight": converted}, strict=False)
    with pytest.raises(ValueError, match="is part"):
        model[1].weight.data.copy_(theirs["1.weight"])
    with pytest.raises(ValueError, match="is part"):
        model[1].weight.data = theirs["1.weight"]
    with pytest.raises(ValueError, match="'s part, not rank"):
        model[1].weight = torch.nn.Parameter(theirs["1.weight"])
    model.double().load_state_dict(whole.double().state_dict())
    assert_twins(model, whole)


def test_a_mesh_from_another_ranks_file_is_not_adopted(new_world, device):
    group = dist.new_group()
    meshes = [None] * group.size()
    dist.all_gather_object(meshes, DeviceMesh.from_group(group, device.type, mesh_dim_names=("a",)))
    del meshes[group.rank()]
    gc.collect()
    with new_world(group) as world:
        model, whole = twins(world, seed=1)[0], whole_model(device, 7)
        model.load_state_dict(whole.state_dict())
        assert_twins(model, whole)


@pytest.mark.parametrize("hidden", [6, 7])
def test_parts_cut_in_another_way_are_refused_on_every_rank(world, hidden):
    model, whole = twins(world, hidden)
    # Rank 0's part of 7 has the right shape.
    state = {"1.weight": own(world, whole[1].weight + 1, [3, 3, hidden - 6])}
    with pytest.raises(RuntimeError, match=r"1\.weight has the shape \([30], 6\) on rank"):
        model.load_state_dict(state, strict=False)
    assert_twins(model, whole)
