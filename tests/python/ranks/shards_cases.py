"""PyTorch's tools must treat a sharded model as they do its unsharded twin."""

import copy
import io
import weakref
from functools import partial

import pytest
import torch
import torch.distributed as dist
from parts import assert_same, own
from torch import nn
from torch.distributed.device_mesh import init_device_mesh
from torch.distributed.fsdp import fully_shard
from torch.distributed.tensor import DeviceMesh, Replicate, Shard, distribute_tensor
from torch.testing import assert_close
from training import compiled
from twins import FEATURES, HIDDEN, assert_twins, full, give_gradients, sharded, twins, whole_model


@pytest.mark.parametrize("hidden", HIDDEN)
def test_parameters_say_how_they_are_cut(world, hidden):
    model, whole = twins(world, hidden)
    placements = [p.placements for p in model[1:].parameters()]
    assert placements == [(Shard(0),), (Shard(0),), (Shard(1),), (Replicate(),)]
    assert_twins(model, whole)


def test_a_world_on_some_of_the_ranks(new_world, device):
    group = dist.new_group([0, 2])
    if dist.get_rank() != 1:
        with new_world(group) as pair:
            model, whole = twins(pair, 5)
            for twin in (model, whole):
                torch.manual_seed(5)
                twin[2].reset_parameters()
            assert_twins(model, whole)
    dist.barrier()


def test_replicas_are_equal_though_the_seeds_are_not(world):
    layer = twins(world, seed=world.rank)[0][2]
    assert_same(layer.bias.to_local(), whole_model(world.device, 7)[2].bias)
    torch.manual_seed(world.rank + 1)
    biases = world.all_gather(nn.init.normal_(layer.bias).detach().to_local()[None])
    assert_same(biases, biases[:1].expand_as(biases))


OPTIMIZERS = {
    "adamw": torch.optim.AdamW,
    "adamw one by one": partial(torch.optim.AdamW, foreach=False),
    "adamw foreach": partial(torch.optim.AdamW, foreach=True, amsgrad=True),
    "adamw fused": partial(torch.optim.AdamW, fused=True),
    "sgd foreach": partial(torch.optim.SGD, momentum=0.9, weight_decay=0.1, foreach=True),
    "sgd fused": partial(torch.optim.SGD, momentum=0.9, fused=True),
    "adafactor foreach": partial(torch.optim.Adafactor, foreach=True),
    "rprop": torch.optim.Rprop,
    "rmsprop foreach": partial(torch.optim.RMSprop, foreach=True),
}


@pytest.mark.parametrize("name", OPTIMIZERS)
def test_optimizers_take_plain_and_sharded_parameters_together(world, draw, name):
    models = twins(world, 4)
    optimizers = [OPTIMIZERS[name](model.parameters(), lr=0.1) for model in models]
    for _ in range(2):
        give_gradients(draw, *models)
        for optimizer in optimizers:
            optimizer.step()
    assert_twins(*models, assert_close)


@pytest.mark.parametrize("kind", [torch.optim.Adafactor, torch.optim.Muon])
def test_optimizers_of_whole_matrices_with_fewer_features_than_ranks(world, draw, kind):
    models = twins(world, 2)
    give_gradients(draw, *models)
    for model in models:
        kind([model[1].weight, model[2].weight], lr=0.1).step()
    assert_twins(*models, partial(assert_close, rtol=0, atol=4e-3))  # Muon computes in bfloat16


@pytest.mark.parametrize("foreach", [None, False])
@pytest.mark.parametrize("order", [2, 1, torch.inf])
def test_clipping_by_a_norm_whose_square_overflows(world, draw, order, foreach):
    model, whole = twins(world, 4, dtype=torch.float16)
    give_gradients(draw, model, whole, scale=100)
    norms = [
        nn.utils.clip_grad_norm_(m.parameters(), 1, order, True, foreach) for m in (model, whole)
    ]
    assert norms[0].item() == pytest.approx(norms[1].item(), rel=1e-3)
    for mine, right in zip(model.parameters(), whole.parameters(), strict=True):
        assert_close(full(mine.grad), right.grad)


NUMBERS = [
    torch.sum,
    torch.mean,
    torch.max,
    torch.amin,
    torch.argmax,
    torch.count_nonzero,
    lambda w: (w < w.max()).all(),
    lambda w: w.sum(0)[1] + w.sum(1)[1],
    lambda w: torch.zeros((), device=w.device).add_(w.sum()),
]


@pytest.mark.parametrize("hidden", [6, 2, 7])
def test_a_number_is_of_the_whole_parameter(world, hidden):
    model, whole = twins(world, hidden)
    for number in NUMBERS:
        for layer in (1, 2):
            mine, right = (float(number(twin[layer].weight.detach())) for twin in (model, whole))
            assert mine == pytest.approx(right, abs=1e-5)


@pytest.mark.filterwarnings("ignore:Anomaly Detection")
def test_a_penalty_on_the_weights_under_anomaly_detection(world):
    models = twins(world)
    for model in models:
        with torch.autograd.detect_anomaly():
            sum(full(p.square().mean() + p.max()) for p in model.parameters()).backward()
    for mine, right in zip(*(model.parameters() for model in models), strict=True):
        assert_close(full(mine.grad), right.grad)


@pytest.mark.parametrize("fused", [False, True])
def test_all_ranks_skip_a_step_if_one_shard_overflows(world, draw, fused):
    model, whole = twins(world)
    # The first DTensor is a replica, which says nothing of the others.
    optimizer = torch.optim.SGD(
        [*model[0].parameters(), *list(model.parameters())[:1:-1]], fused=fused
    )
    scaler = torch.amp.GradScaler(world.device.type, init_scale=4)
    scaler.scale(torch.ones((), device=world.device))
    for overflows in (True, False):
        give_gradients(draw, model, whole)
        if overflows and world.rank == 1:
            model[1].weight.grad.to_local()[0, 0] = torch.inf
        scaler.step(optimizer)
        scaler.update()
        assert scaler.get_scale() == 2
        if not overflows:
            torch.optim.SGD(whole.parameters(), lr=1e-3 / 2).step()
        assert_twins(model, whole, assert_close)


@pytest.mark.parametrize(
    "init",
    [
        nn.init.kaiming_uniform_,
        nn.init.xavier_normal_,
        nn.init.trunc_normal_,
        nn.init.eye_,
        nn.init.orthogonal_,
        lambda w: w.data.add_(torch.randn_like(w)),
        lambda w: w.data.copy_(torch.randint_like(w, 2, 9, dtype=torch.int32)),
        lambda w: w.data.mul_(torch.bernoulli(w.data.abs())),
    ],
)
def test_a_seed_gives_the_unsharded_values(world, init):
    models = twins(world, 4)
    for model in models:
        torch.manual_seed(3)
        init(model[1].weight)
        init(model[2].weight)
    assert_twins(*models)


def test_from_the_meta_device(world):
    with torch.device("meta"):
        model = sharded(whole_model("meta", 7), world)
    assert model[1].weight.is_meta
    model.to_empty(device=world.device)
    torch.manual_seed(0)
    for module in model:
        module.reset_parameters()
    assert_twins(model, whole_model(world.device, 7))


def test_writes_through_data_are_not_lost(world):
    model, whole = twins(world)
    for twin in (model, whole):
        twin[1].weight.data = twin[1].weight.data * 2
        twin[1].bias.data = torch.arange(7.0, device=world.device)
    whole[2].weight.data.neg_()
    model[2].weight.data.copy_(own(world, whole[2].weight.data, world.split(7), 1))
    assert_twins(model, whole)


def write_to_views_taken_earlier(weight):
    first, rest = weight.split([1, len(weight) - 1])
    weight.mul_(2)
    rest.t().add_(1)
    torch._foreach_neg_([first[:, 1:], weight[:, 0]])


WRITES = {
    "a row": lambda w: w[1].fill_(5),
    "a number": lambda w: w.__setitem__((..., slice(1, 3)), 5),
    "an element": lambda w: w.data.__setitem__((1, 1), 5),
    "a block": lambda w: w.__setitem__(slice(2), torch.ones(2, w.shape[1], device=w.device)),
    "another row": lambda w: w[0].copy_(w[-1]),
    "chunks": lambda w: [nn.init.xavier_uniform_(c) for dim in (0, 1) for c in w.chunk(2, dim)],
    "a transposed view": lambda w: w.t()[1:].mul_(2),
    "out": lambda w: torch.neg(w[0], out=w[1]),
    "the diagonal": lambda w: w.diagonal().zero_(),
    "a list of rows": lambda w: w.__setitem__([0, -1], 5),
    "index_fill_": lambda w: w.index_fill_(1, torch.tensor([1], device=w.device), 5),
    "tril_": lambda w: w.tril_(),
    "bernoulli_": lambda w: w.bernoulli_(0.5),
    "earlier views": write_to_views_taken_earlier,
}


@pytest.mark.parametrize("hidden", [2, 7])
@pytest.mark.parametrize("name", WRITES)
def test_writes_to_some_elements_are_not_lost(world, name, hidden):
    models = twins(world, hidden)
    for model in models:
        torch.manual_seed(3)
        with torch.no_grad():
            WRITES[name](model[1].weight)
            WRITES[name](model[2].weight)
    assert_twins(*models)


VIEWS = {
    "t": lambda w: w.t(),
    "T": lambda w: w.T,
    "mT": lambda w: w.mT,
    "transpose": lambda w: w.transpose(0, 1),
    "movedim": lambda w: w.movedim(0, 1),
    "unsqueeze": lambda w: w[None],
    "squeeze": lambda w: w[None].squeeze(0),
    "expand": lambda w: w.expand(1, -1, -1),
    "view_as": lambda w: w.view_as(w),
    "reshape": lambda w: w.reshape(*w.shape, 1),
    "a row": lambda w: w[-1],
    "a column": lambda w: w[:, -1],
    "rows": lambda w: w.split(4)[-1],
    "columns": lambda w: w.split([1, w.shape[1] - 1], 1)[0],
    "unbind": lambda w: w.unbind(1)[0],
    "unfold": lambda w: w.unfold(1, 1, 2),
}


@pytest.mark.parametrize("mode", [torch.no_grad, torch.inference_mode])
@pytest.mark.parametrize("hidden", [1, 2, 7])
@pytest.mark.parametrize("name", VIEWS)
def test_writes_to_views_are_not_lost(world, name, hidden, mode):
    models = twins(world, hidden)
    for layer in (1, 2):
        with mode():
            views = [VIEWS[name](model[layer].weight).mul_(2) for model in models]
            assert_same(*map(full, views))
    assert_twins(*models)


def test_views_keep_the_cut_where_a_rank_has_nothing(world):
    model, whole = twins(world, 2)

    def views(up, down):
        return [up.t(), up.chunk(2, 1)[1], up[:, 1:4], down.t(), down[1], down.unbind()[2]]

    mine, right = (views(twin[1].weight, twin[2].weight) for twin in (model, whole))
    assert [view.placements for view in mine] == [(Shard(dim),) for dim in (1, 0, 0, 0, 0, 0)]
    for twin in (model, whole):
        twin[1].weight.data.neg_()
        twin[2].weight.data.neg_()
    assert_same([view.full_tensor() for view in mine], right)


def test_compiled_code_writes_to_views_that_keep_the_cut(world):
    def write(weight):
        weight.t().mul_(2)
        return weight.chunk(2, 1)[1] + 1

    model, whole = twins(world, 2)
    result = torch.compile(write, backend="aot_eager")(model[1].weight.detach())
    assert_same(full(result), write(whole[1].weight.detach()))
    assert_twins(model, whole)


def test_a_full_graph_reads_some_elements_and_refuses_what_could_lose_a_write(world):
    model, whole = twins(world)
    weight = model[1].weight.detach()
    assert_same(full(compiled(lambda w: w[1:3] * 2)(weight)), whole[1].weight[1:3] * 2)
    assert_same(full(compiled(lambda v: v * 2)(weight[1:3])), whole[1].weight[1:3] * 2)
    with pytest.raises(RuntimeError, match="compiled code cannot write to a view"):
        compiled(lambda w: w[1:3].mul_(2))(weight)
    with pytest.raises(RuntimeError, match="compiled code cannot write to a view"):
        compiled(lambda v: v.mul_(2))(weight[1:3].detach())
    with pytest.raises(RuntimeError, match="cannot leave compiled code"):
        compiled(lambda w: w.chunk(2))(weight)
    assert_twins(model, whole)


def write_after_a_graph_break(weight):
    first, _ = weight.chunk(2)
    torch._dynamo.graph_break()
    first.neg_()


def write_with_the_graph_of_a_replica(compile, weight):
    negate, view = compile(lambda v: v.neg_()), weight[1:3].detach()
    negate(view.clone())
    negate(view)


COMPILED_WRITES = {
    "inside": lambda compile, w: compile(lambda w: w[1:3].neg_().sum())(w),
    "entering": lambda compile, w: compile(lambda v: v.neg_())(w[1:3].detach()),
    "leaving": lambda compile, w: compile(lambda w: w.chunk(2))(w)[0].neg_(),
    "graph break": lambda compile, w: compile(write_after_a_graph_break)(w),
    "cached graph": write_with_the_graph_of_a_replica,
}


@pytest.mark.parametrize("name", COMPILED_WRITES)
def test_writes_to_views_in_and_around_compiled_code_are_not_lost(world, name):
    torch.compiler.reset()
    model, whole = twins(world)
    COMPILED_WRITES[name](partial(torch.compile, backend="aot_eager"), model[1].weight.detach())
    COMPILED_WRITES[name](lambda function: function, whole[1].weight.detach())
    assert_twins(model, whole)


def test_parameters_in_inference_mode(world):
    model, whole = twins(world)
    with torch.inference_mode():
        for twin in (model, whole):
            twin.load_state_dict({key: value * 2 for key, value in twin.state_dict().items()})
            twin[1].weight.chunk(2)[0].zero_()
            twin[2].weight.t().narrow(0, 2, 3)[1].neg_()
        assert model[1].weight.max().item() == whole[1].weight.max().item()
        assert model[1].weight.norm() > 0
        assert_same(*(full(twin[2].weight.t().contiguous().half()) for twin in (model, whole)))
    assert_twins(model, whole)


@pytest.mark.parametrize("hidden", [2, 7])
def test_an_indexed_parameter_gets_its_gradient(world, hidden):
    models = twins(world, hidden)
    for model in models:
        full(
            model[1].weight[1:5].square().sum()
            + model[2].weight.t()[hidden // 2].sum()
            + model[2].weight[:, hidden // 2].sum()
        ).backward()
    for layer in (1, 2):
        assert_same(*(full(model[layer].weight.grad) for model in models))


def test_copies_and_conversions_compute_the_same(world, draw):
    model, whole = twins(world)
    x = draw(2, FEATURES)
    expected = sharded(whole.bfloat16(), world)(x)
    file = io.BytesIO()
    torch.save(model, file)
    file.seek(0)
    for other in (copy.deepcopy(model), torch.load(file, weights_only=False)):
        assert_same(other.cpu().to(world.device, torch.bfloat16)(x), expected)
        nn.init.zeros_(other[1].weight)
    assert_same(model.bfloat16()(x), expected)


def test_a_conversion_keeps_the_parameter_that_others_refer_to(world, draw):
    model, whole = twins(world)
    give_gradients(draw, model, whole)
    weight = weakref.ref(model[1].weight)  # as the compiler's guards have
    assert_twins(model.half(), whole.half())
    assert model[1].weight is weight()
    assert_same(weight().grad.full_tensor(), whole[1].weight.grad)
    assert twins(world)[0].to("meta")[2].bias.to_local().is_meta


def test_data_parallelism_by_hand(world, solo, draw):
    model, whole = twins(solo, seed=world.rank)[0], whole_model(world.device, 7)
    give_gradients(draw, model, whole)
    for mine, right in zip(model.parameters(), whole.parameters(), strict=True):
        dist.broadcast(mine.data, 0)
        dist.all_reduce(mine.grad, async_op=True).wait()
        assert_same(full(mine.grad), right.grad * world.ranks)
    assert_twins(model, whole)
    with pytest.raises(ValueError, match=r"ranks \[0, 1, 2\] hold different parts"):
        dist.all_reduce(twins(world)[0][1].weight.data)


def test_ddp_is_refused(world, solo_group):
    with pytest.raises(TypeError, match=r"cannot train 1\.weight.*fully_shard"):
        nn.parallel.DistributedDataParallel(twins(world)[0], process_group=solo_group)


@pytest.mark.parametrize("shape", [(1, 3), (3, 1)])
def test_fsdp2_over_another_dimension(new_world, device, draw, shape):
    if device.type != "cpu":
        pytest.skip("a GPU's mesh needs NCCL, and so a GPU for each rank")
    mesh = init_device_mesh("cpu", shape, mesh_dim_names=("dp", "tp"))
    with new_world(mesh["tp"].get_group()) as world:
        model, whole = twins(world, dtype=torch.float16)
        fully_shard(model, mesh=mesh["dp"])
        # Every rank has the same tokens, so the norm's gradient needs no sum over the world.
        x = draw(2, FEATURES, dtype=torch.float16)
        model(x).sum().backward()
        whole(x.repeat(world.ranks, 1)).sum().backward()
        whole[0].weight.grad /= world.ranks
        whole[0].bias.grad /= world.ranks
        norms = [nn.utils.clip_grad_norm_(twin.parameters(), 1) for twin in (model, whole)]
        assert_close(full(norms[0]), norms[1], rtol=4e-3, atol=0)
        for twin in (model, whole):
            torch.optim.SGD(twin.parameters(), lr=1, foreach=True).step()
        assert_twins(model, whole, partial(assert_close, rtol=0, atol=4e-3))


def test_dtensors_on_other_groups_are_left_to_pytorch(world):
    twins(world)
    mesh = DeviceMesh.from_group(dist.new_group(), world.device.type, mesh_dim_names=("other",))
    plain = torch.ones(3, device=world.device)
    other = distribute_tensor(plain.clone(), mesh, [Shard(0)], src_data_rank=None)
    torch._foreach_mul_([other], 2)
    assert_same(other.to_local(), plain[:1] * 2)
    with pytest.raises(RuntimeError, match=r"mixed torch\.Tensor and DTensor"):
        torch._foreach_mul_([other, plain], 2)
