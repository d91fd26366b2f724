"""The back end "ferry", against what every rank can work out from all ranks' inputs."""

import copy
import datetime
import threading

import pytest
import torch
import torch.distributed as dist
import torch.distributed._functional_collectives as functional
from torch import nn
from torch.distributed import ReduceOp
from torch.distributed.algorithms.ddp_comm_hooks import default_hooks
from torch.distributed.device_mesh import init_device_mesh
from torch.distributed.tensor import Partial, Replicate, Shard, distribute_tensor
from torch.nn.parallel import DistributedDataParallel

import ferry
from ferry._drop_in import survey

pytestmark = pytest.mark.filterwarnings("ignore::FutureWarning")  # older names suit every version
SUMMED = [torch.float32, torch.bfloat16, torch.float16]
MOVED = [torch.float32, torch.int64, torch.bool, torch.complex64]


def assert_same(actual, expected):
    torch.testing.assert_close(actual, expected, rtol=0, atol=0)


def only_ferry(**calls):
    return {"ferry": calls, "pytorch": {}}


@pytest.fixture(params=[False, True], ids=["sync", "async"])
def call(request):
    def make(collective, *args, **options):
        work = collective(*args, async_op=request.param, **options)
        assert work.wait() if request.param else work is None

    return make


@pytest.fixture(scope="module")
def gloo():
    return dist.new_group(backend="gloo")


@pytest.mark.parametrize("dtype", SUMMED)
@pytest.mark.parametrize("op", [ReduceOp.SUM, ReduceOp.AVG])
def test_sums(call, draw, counted, rank, ranks, dtype, op):
    inputs = draw(ranks, 2 * ranks, 3, dtype=dtype)
    total = inputs.sum(0) / (ranks if op == ReduceOp.AVG else 1)
    whole, part, uneven = inputs[rank].clone(), draw(2, 3, dtype=dtype), [5, 0, 1, 2]
    listed = draw(uneven[rank], 3, dtype=dtype)
    with counted() as calls:
        call(dist.all_reduce, whole, op)
        call(dist.reduce_scatter_tensor, part, inputs[rank], op)
        call(dist.reduce_scatter, listed, list(inputs[rank].split(uneven)), op)
    assert calls == only_ferry(all_reduce=1, reduce_scatter=2)
    assert_same([whole, part, listed], [total, total.chunk(ranks)[rank], total.split(uneven)[rank]])


def test_an_average_that_fits_its_type_does_not_overflow(device):
    x = torch.full((3,), 60000, dtype=torch.float16, device=device)
    dist.all_reduce(x, ReduceOp.AVG)
    assert_same(x, torch.full_like(x, 60000))


@pytest.mark.parametrize("dtype", MOVED)
def test_all_gather(call, draw, counted, rank, ranks, dtype):
    whole, uneven = draw(2 * ranks, 3, dtype=dtype), [5, 0, 1, 2]
    gathered, listed = (
        torch.zeros_like(whole),
        [part.clone().zero_() for part in whole.split(uneven)],
    )
    with counted() as calls:
        call(dist.all_gather_into_tensor, gathered, whole.chunk(ranks)[rank])
        call(dist.all_gather, listed, whole.split(uneven)[rank])
    assert calls == only_ferry(all_gather=2)
    assert_same([gathered, torch.cat(listed)], [whole, whole])


@pytest.mark.parametrize("dtype", MOVED)
def test_all_to_all(call, draw, counted, rank, ranks, dtype):
    sizes = [[1, 1, 1, 1], [1, 0, 3, 2], [1, 0, 0, 0], [1, 4, 2, 2]]
    parts = [[draw(size, 3, dtype=dtype) for size in row] for row in sizes]
    mine = [row[rank] for row in parts]
    single, listed = torch.zeros_like(torch.cat(mine)), [torch.zeros_like(each) for each in mine]
    # Rank 0's parts are equal, so it need not give their sizes.
    splits = ([len(each) for each in mine], sizes[rank]) if rank else ()
    with counted() as calls:
        call(dist.all_to_all_single, single, torch.cat(parts[rank]), *splits)
        call(dist.all_to_all, listed, parts[rank])
    assert calls == only_ferry(all_to_all=2)
    assert_same([single, *listed], [torch.cat(mine), *mine])


def test_in_place_and_overlapping(call, draw, rank, ranks):
    inputs = draw(ranks, ranks, 5)
    for places in (list(range(ranks)), [0] * ranks):
        x, y, own = inputs[rank].clone(), inputs[rank].clone(), places[rank]
        call(dist.all_gather_into_tensor, x.view(-1), x[own])
        call(dist.reduce_scatter_tensor, y[own], y.view(-1))
        assert_same([x, y[own]], [inputs[range(ranks), places], inputs.sum(0)[rank]])
    x = inputs[rank].clone()
    call(dist.all_to_all_single, x, x)
    assert_same(x, inputs[:, rank])


def test_ranks_may_differ_in_strides_and_modes(call, draw, rank, ranks):
    inputs = draw(ranks, 4, 6)
    with torch.inference_mode(rank == 1):
        x = inputs[rank].clone()
    if rank == 2:
        x = draw(4, 12)[:, ::2].copy_(x)
    if rank == 3:
        x = nn.Parameter(x)
    call(dist.all_reduce, x, ReduceOp.AVG)
    assert_same(x, inputs.sum(0) / ranks)
    assert rank != 3 or x._version == 0


def test_scalars_and_empty_tensors(call, draw, rank, ranks):
    values, gathered, nothing = draw(ranks), draw(ranks), draw(0, 3)
    x = values[rank].clone()
    call(dist.all_gather_into_tensor, gathered, x)
    call(dist.all_reduce, x)
    call(dist.all_reduce, nothing)
    call(dist.all_gather_into_tensor, nothing, nothing)
    call(dist.all_to_all_single, nothing, nothing)
    assert_same([gathered, x], [values, values.sum()])


def test_the_rest_goes_to_pytorch(call, draw, counted, rank, ranks):
    inputs = draw(ranks, 5, dtype=torch.float32)
    largest, doubles, sent = inputs[rank].clone(), inputs[rank].double(), inputs[rank].clone()
    with counted() as calls:
        call(dist.all_reduce, largest, ReduceOp.MAX)
        call(dist.all_reduce, doubles)
        call(dist.broadcast, sent, 1)
        call(dist.barrier)
    assert calls == {"ferry": {}, "pytorch": {"all_reduce": 2}}
    assert_same([largest, doubles, sent], [inputs.amax(0), inputs.sum(0).double(), inputs[1]])
    gathered, scattered = list(torch.zeros(ranks, 5)) if rank == 0 else None, torch.zeros(5)
    call(dist.gather, inputs[rank].cpu(), gathered, 0)
    call(dist.scatter, scattered, gathered, 0)
    assert_same(scattered, inputs[rank].cpu())
    sparse = inputs[rank].cpu().to_sparse()
    call(dist.all_reduce, sparse)
    assert_same(sparse.to_dense(), inputs.sum(0).cpu())


def test_the_methods_other_overloads(draw, rank, ranks):
    inputs = draw(ranks, 5, dtype=torch.float32)
    first, second = inputs[rank].clone(), inputs[rank].clone()
    dist.group.WORLD.allreduce([first]).wait()
    dist.group.WORLD.allreduce(second, op=ReduceOp.MIN).wait()
    assert_same([first, second], [inputs.sum(0), inputs.amin(0)])


def test_a_batch_of_sends_and_receives_sees_an_ordinary_group(draw, rank, ranks):
    values, received = draw(ranks, 5).cpu(), draw(5).cpu()
    batch = [
        dist.P2POp(dist.isend, values[rank], (rank + 1) % ranks),
        dist.P2POp(dist.irecv, received, (rank - 1) % ranks),
    ]
    assert type(batch[0].group) is dist.ProcessGroup
    assert f"group_src={rank}" in repr(batch[0])
    for work in dist.batch_isend_irecv(batch):
        work.wait()
    assert_same(received, values[rank - 1])


def test_coalesced_calls(draw, counted, rank, ranks):
    inputs = draw(2, ranks, 3)
    sums, gathered = list(inputs[:, rank].clone()), draw(2, ranks * 3)
    with counted() as calls:
        with dist._coalescing_manager(async_ops=True) as manager:
            for each in sums:
                dist.all_reduce(each)
        with dist._coalescing_manager():
            for output, input in zip(gathered, inputs, strict=True):
                dist.all_gather_into_tensor(output, input[rank])
        manager.wait()
    assert calls == only_ferry(all_reduce=1, all_gather=1)
    assert_same([torch.stack(sums), gathered], [inputs.sum(1), inputs.flatten(1)])


def test_objects(rank, ranks):
    gathered, sent = [None] * ranks, [{"from": rank}]
    dist.all_gather_object(gathered, "x" * rank)
    dist.broadcast_object_list(sent, 2)
    assert (gathered, sent) == (["x" * peer for peer in range(ranks)], [{"from": 2}])


def test_even_the_first_call_returns_before_the_peers_have_called(gloo, rank, ranks):
    group, x = dist.new_group(), torch.ones(3)
    if rank == 0:
        work = dist.all_reduce(x, group=group, async_op=True)
        with pytest.raises(RuntimeError, match="has not finished"):
            work.wait(datetime.timedelta(milliseconds=10))
        assert not work.is_completed()
    dist.barrier(gloo)
    if rank != 0:
        work = dist.all_reduce(x, group=group, async_op=True)
    assert_same(work.get_future().wait(), [torch.full((3,), float(ranks))])
    assert work.is_completed()
    assert work.is_success()
    assert work.result()[0] is x
    dist.destroy_process_group(group)


def test_calls_run_in_order_and_a_barrier_follows_them(device, ranks):
    x = torch.ones(3, device=device)
    for _ in range(5):
        dist.all_reduce(x, async_op=True)
    dist.barrier()
    assert_same(x, torch.full_like(x, ranks**5))


def test_a_callback_may_wait_for_a_call_of_its_own(device, gloo, rank, ranks):
    def again(future):
        return dist.all_reduce(future.value()[0], async_op=True).get_future().wait()[0]

    x = torch.ones(3, device=device)
    if rank != 0:
        dist.barrier(gloo)  # so that rank 0's callback runs on the group's thread
    future = dist.all_reduce(x, async_op=True).get_future().then(again)
    if rank == 0:
        dist.barrier(gloo)
    assert_same(future.wait(), torch.full_like(x, ranks**2))


def test_subgroups_and_their_end(draw, counted, rank, ranks):
    def threads():
        return sum(thread.name == "ferry group" for thread in threading.enumerate())

    inputs, before, worlds = draw(ranks, 3), threads(), set(ferry._core.member.members)
    for members in ([3, 0, 1], [2]):
        group, x = dist.new_group(members), inputs[rank].clone()
        if rank in members:
            assert (dist.get_backend(group), group.name()) == ("ferry", "ferry")
            with counted() as calls:
                dist.all_reduce(x, group=group, async_op=True)
            dist.destroy_process_group(group)
            assert calls == only_ferry(all_reduce=1)
            assert_same(x, inputs[members].sum(0))
    assert (threads(), set(ferry._core.member.members)) == (before, worlds)


def test_a_group_that_spans_machines_is_left_to_pytorch(counted, monkeypatch, rank, ranks):
    monkeypatch.setattr(survey, "machine", lambda: (f"boot {rank // 2}", 0))
    across, (within, _) = dist.new_group(), dist.new_subgroups(2)
    x = torch.ones(3)
    with counted() as calls:
        dist.all_reduce(x, group=across)
        dist.all_reduce(x, group=within)
    assert calls == {"ferry": {"all_reduce": 1}, "pytorch": {"all_reduce": 1}}
    assert_same(x, torch.full_like(x, 2 * ranks))
    dist.destroy_process_group(within)


def test_a_device_that_was_given_another_back_end_keeps_it(counted):
    group = dist.new_group(backend="cpu:gloo,cuda:ferry")
    with counted() as calls:
        dist.all_reduce(torch.ones(1), group=group)
    assert calls == {"ferry": {}, "pytorch": {"all_reduce": 1}}


def test_a_world_on_such_a_group(draw, device, rank, ranks):
    inputs = draw(ranks, 3)
    with ferry.World(device=device) as world:
        assert_same(world.all_reduce(inputs[rank]), inputs.sum(0))


def test_symmetric_memory_refuses_such_a_group(draw):
    with pytest.raises(ValueError, match='cannot use a "ferry" process group'):
        dist._symmetric_memory.rendezvous(draw(4), dist.group.WORLD)


def test_a_call_that_all_ranks_refuse_leaves_the_group_usable(draw, rank, ranks):
    x = draw(ranks)
    for refused, kind, message in [
        (lambda: dist.all_gather_into_tensor(x, x), ValueError, "elements of the output is 4"),
        (lambda: dist.reduce_scatter_tensor(x[:1].float(), x), TypeError, "torch.float32"),
        (lambda: dist.all_to_all_single(x, x[:3]), ValueError, "has 3 rows"),
        (lambda: dist.all_to_all_single(x, x, None, [4, 0, 0, 0]), ValueError, "which expects 1"),
    ]:
        with pytest.raises(kind, match=message):
            refused()
    y = x.clone()
    dist.all_reduce(y)
    assert_same(y, x * ranks)


@pytest.mark.parametrize("how", ["size", "refusal"])
def test_ranks_that_disagree_get_an_error_from_the_handle_and_the_future(gloo, rank, how):
    group = dist.new_group()
    x = torch.ones(3 if how == "size" and rank == 1 else 4)
    dist.all_reduce(torch.ones(1), group=group)
    dist.barrier(gloo)
    if how == "refusal" and rank == 1:
        with pytest.raises(ValueError, match="elements"):
            dist.all_gather_into_tensor(x, x, group)
    work = dist.all_reduce(x, group=group, async_op=True)
    with pytest.raises(ferry.Error) as caught:
        work.wait()
    assert caught.value.status == "mismatch"
    assert not work.is_success()
    with pytest.raises(RuntimeError, match="disagree"):
        work.get_future().wait()
    dist.destroy_process_group(group)


@pytest.mark.parametrize("compiled", [False, True])
def test_functional_collectives(draw, counted, rank, ranks, compiled):
    # That version cannot trace its own gather along another dimension.
    dim = 0 if compiled and torch.__version__.startswith("2.11") else 1

    def run(x, group):
        in_place = x.clone()
        dist.all_reduce(in_place, group=group)
        return [
            in_place,
            functional.all_reduce(x, "avg", group) + 0,
            functional.all_gather_tensor(x, dim, group) + 0,
            functional.reduce_scatter_tensor(x, "sum", 0, group) + 0,
            functional.all_to_all_single(x, None, None, group) + 0,
        ]

    inputs = draw(ranks, ranks, 3)
    with counted() as calls:
        function = torch.compile(run, fullgraph=True, backend="aot_eager") if compiled else run
        results = function(inputs[rank], dist.group.WORLD)
    assert calls == only_ferry(all_reduce=2, all_gather=1, reduce_scatter=1, all_to_all=1)
    total, joined = inputs.sum(0), torch.cat(list(inputs), dim)
    assert_same(results, [total, total / ranks, joined, total[rank, None], inputs[:, rank]])


def test_dtensors_on_a_mesh(draw, counted, device):
    mesh, whole = init_device_mesh(device.type, (2, 2)), draw(5, 6)
    x = distribute_tensor(whole, mesh, [Shard(0), Shard(1)])
    with counted() as calls:
        assert_same(x.redistribute(mesh, [Shard(1), Replicate()]).full_tensor(), whole)
        assert x.sum().placements == (Partial(), Partial())
        assert_same(x.sum().full_tensor(), whole.sum())
    assert not calls["pytorch"]
    assert {"all_gather", "all_reduce"} <= calls["ferry"].keys()


@pytest.mark.parametrize("hook", [None, default_hooks.fp16_compress_hook])
def test_ddp(draw, counted, device, rank, ranks, hook):
    whole = nn.Sequential(nn.Linear(3, 4), nn.Linear(4, 2)).to(device)
    for parameter in whole.parameters():
        parameter.data = draw(*parameter.shape, dtype=torch.float32)
    model = DistributedDataParallel(copy.deepcopy(whole), bucket_cap_mb=1e-5)
    if hook:
        model.register_comm_hook(None, hook)
    with counted() as calls:
        for x in draw(3, ranks, 3, dtype=torch.float32):
            model(x[rank]).sum().backward()
            (whole(x).sum() / ranks).backward()
    assert calls["ferry"]["all_reduce"] > 3
    assert_same(*([each.grad for each in module.parameters()] for module in (model, whole)))


def test_ddp_raises_a_fault(gloo, rank):
    group = dist.new_group()
    model = DistributedDataParallel(nn.Linear(3, 4), process_group=group)
    dist.barrier(gloo)
    with pytest.raises(RuntimeError, match="disagree"):
        dist.all_reduce(torch.ones(1), group=group) if rank else model(
            torch.ones(3)
        ).sum().backward()
    dist.destroy_process_group(group)
