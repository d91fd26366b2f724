import gc
import json
import tempfile
import threading
from pathlib import Path

import pytest
import torch
import torch.distributed as dist
from parts import assert_same, product

import ferry


def test_the_heap_reuses_only_blocks_that_every_rank_has_dropped(new_world):
    with new_world(heap_bytes=4096) as world:
        first = world.empty(1024, torch.float32).fill_(3)
        assert first.device == world.device
        address = first.data_ptr()
        view = first[5:] if world.rank == 0 else None
        del first
        gc.collect()
        with pytest.raises(ferry.Error, match="no room for 256 bytes") as caught:
            world.empty((8, 16), torch.float16)
        assert caught.value.status == "out_of_memory"
        assert view is None or (view == 3).all()
        del view
        with pytest.raises(ferry.Error, match="ranks disagree on ferry_alloc"):
            world.empty(1 + world.rank, torch.uint8)
        assert world.empty((0, 3), torch.int64).shape == (0, 3)
        kept = world.empty((8, 16), torch.float16).fill_(2)
        assert kept.data_ptr() == address
    with pytest.raises(ValueError, match="world is closed"):
        world.all_reduce(kept)
    assert kept.sum() == 256  # the tensor outlives its world


def test_the_workspace_grows(new_world, draw):
    with new_world(workspace_bytes=0) as world, torch.inference_mode():
        for rows in (2, 40, 2):
            a, b = draw(world.ranks, rows, 32), draw(8, 32)
            assert_same(world.ag_gemm(a[world.rank], b), product(a.flatten(0, 1), b))
        world.synchronize()


def test_a_device_without_kernels_needs_the_vendors_gemm(new_world, draw):
    with new_world(settings="gemm_kernels=0") as world:
        a, b = draw(world.ranks, 5, 32), draw(8, 32)
        assert_same(world.ag_gemm(a[world.rank], b), product(a.flatten(0, 1), b))
    with new_world(settings="gemm_kernels=0,vendor_gemm=0") as world:
        with pytest.raises(ferry.Error, match="no GEMM kernel") as caught:
            world.ag_gemm(a[world.rank], b)
        assert caught.value.status == "unsupported"


def test_the_workspace_of_a_world_with_a_heap_is_fixed(new_world, draw):
    with new_world(heap_bytes=256, workspace_bytes=1024) as world:
        with pytest.raises(ferry.Error, match="workspace_bytes is 1024"):
            world.gemm_rs(draw(60, 8), draw(64, 8))
        world.barrier()
        world.synchronize()


@pytest.fixture
def path():
    """Not under tmp_path, whose old folders all ranks would try to remove at once."""
    with tempfile.TemporaryDirectory() as folder:
        yield Path(folder, "table.json")


def test_a_tuning_table_steers_calls_and_says_so(new_world, draw, device, path):
    if device.type != "cpu":
        pytest.skip("the table is for the host back end")
    ranks = dist.get_world_size()
    key = {"architecture": "host", "ranks": ranks, "peers": "shared", "operation": "ag-gemm"}
    shape = {"dtype": "bf16", "b_layout": "nk", "m": 4 * ranks, "n": 8 * ranks, "k": 32}
    entries = [{**key, **shape, "tuning": {"mover": "load"}}]
    path.write_text(json.dumps({"format": "ferry-tuning-table", "version": 1, "entries": entries}))
    with new_world(tuning_table=path, workspace_bytes=0) as world:
        for rows, reason in ((4, "exact entry"), (5, "nearest entry"), (40, "cost model")):
            a, b = draw(ranks, rows, 32), draw(8, 32)
            assert_same(world.ag_gemm(a[world.rank], b), product(a.flatten(0, 1), b))
            assert reason in world.explain("ag_gemm", a[world.rank], b, m_counts=[rows] * ranks)
    with pytest.raises(ferry.Error, match="ranks disagree on the tuning table"):
        new_world(tuning_table=path if dist.get_rank() == 1 else "")


def test_one_rank_may_explain_alone(new_world, draw):
    with new_world(workspace_bytes=1 << 16) as world:
        a, large, b = draw(world.ranks, 2, 32), draw(4096, 32), draw(8, 32)
        if world.rank == 0:
            assert "cost model" in world.explain("ag_gemm", a[0], b)
            with pytest.raises(ferry.Error, match="make the call once before explain"):
                world.explain("ag_gemm", large, b)
            with pytest.raises(ValueError, match="use ag_gemm"):
                world.explain("ag-gemm", a[0], b)
        assert_same(world.ag_gemm(a[world.rank], b), product(a.flatten(0, 1), b))
        world.synchronize()


def expect_fault(world, status, message, call):
    def finish():
        call()
        world.synchronize()

    with pytest.raises(ferry.Error, match=message) as caught:
        finish()
    assert caught.value.status == status
    with pytest.raises(ferry.Error, match=message):
        world.check()


@pytest.mark.parametrize("workspace_bytes", [1 << 20, 1024], ids=["ample", "one rank grows"])
def test_ranks_that_disagree(new_world, draw, workspace_bytes):
    with new_world(workspace_bytes=workspace_bytes) as world:
        a = draw(99 if world.rank == 0 else 1, 8)
        expect_fault(world, "mismatch", "ag-gemm", lambda: world.ag_gemm(a, draw(4, 8)))
        dist.barrier()


@pytest.mark.parametrize("mistake", [torch.Tensor.double, torch.Tensor.tolist])
def test_a_rank_that_alone_is_refused_aborts_the_world(new_world, draw, mistake):
    with new_world() as world:
        if world.rank == 1:
            with pytest.raises((TypeError, RuntimeError), match="input"):
                world.all_reduce(mistake(draw(4)))
        expect_fault(world, "aborted", "rank 1 aborted", lambda: world.all_reduce(draw(4)))
        dist.barrier()


@pytest.mark.parametrize("leaving", [SystemExit(), SystemExit(0), GeneratorExit()], ids=repr)
def test_a_rank_that_leaves_in_good_order_aborts_nothing(new_world, leaving):
    with new_world() as world:
        if world.rank == 1:
            with pytest.raises(type(leaving)), world:
                raise leaving
        dist.barrier()
        if world.rank != 1:
            world.synchronize()


def test_another_thread_runs_and_can_abort_during_a_wait(new_world):
    with new_world() as world:
        if world.rank == 0:
            timer = threading.Timer(0.2, world.abort)
            timer.start()
            expect_fault(world, "aborted", "rank 0 aborted", world.barrier)
            timer.join()
        dist.barrier()


def test_a_failure_of_the_group_is_raised_as_it_is(new_world, monkeypatch):
    def fail(*_):
        raise ConnectionError("the group broke")

    monkeypatch.setattr(dist, "all_gather", fail)
    with pytest.raises(ConnectionError, match="the group broke"):
        new_world()


@pytest.mark.parametrize(
    ("options", "kind", "message"),
    [
        ({"device": "meta"}, ValueError, "^device is meta"),
        ({"heap_bytes": -1}, ValueError, "^heap_bytes is -1"),
        ({"workspace_bytes": 1.5}, TypeError, "^workspace_bytes must be an int"),
        ({"timeout": 0}, ValueError, "^timeout is 0"),
        ({"settings": "colour=1"}, ValueError, "colour"),
    ],
)
def test_bad_options(solo_group, device, options, kind, message):
    with pytest.raises(kind, match=message):
        ferry.World(solo_group, **{"device": device, **options})


# Each takes a world, an A of 6 x 8 and a B of 4 x 8.
REFUSALS = [
    (lambda w, a, b: w.ag_gemm(a.float(), b.float()), TypeError, "^a is torch.float32"),
    (lambda w, a, b: w.ag_gemm(a, b.half()), TypeError, "^b is torch.float16, but a is"),
    (lambda w, a, b: w.ag_gemm(a, b, b[:, 0].float()), TypeError, "^bias is torch.float32"),
    (lambda w, a, b: w.ag_gemm(a, None), TypeError, "^b must be a tensor"),
    (lambda w, a, b: w.ag_gemm(a, b.to("meta")), ValueError, "^b is on meta"),
    (lambda w, a, b: w.ag_gemm(a.to_sparse(), b), ValueError, "^a has the layout"),
    (lambda w, a, b: w.ag_gemm(a[0], b), ValueError, r"^a has the shape \(8,\)"),
    (lambda w, a, b: w.ag_gemm(a, b[:, :7]), ValueError, r"^b has the shape .* be \(4, 8\)"),
    (lambda w, a, b: w.ag_gemm(a, b, a[0]), ValueError, r"^bias has the shape"),
    (lambda w, a, b: w.ag_gemm(a[:, :0], b[:, :0]), ValueError, "^a has no columns"),
    (lambda w, a, b: w.ag_gemm(a[0].expand(6, 8), b), ValueError, r"^a has the strides \(0, 1\)"),
    (lambda w, a, b: w.ag_gemm(a, b[0].expand(4, 8)), ValueError, r"^b has the strides \(0, 1\)"),
    (lambda w, a, b: w.ag_gemm(a.t().contiguous().t(), b), ValueError, "^a has the strides"),
    (lambda w, a, b: w.ag_gemm(a, b, b[:, 0]), ValueError, "^bias has the strides"),
    (lambda w, a, b: w.ag_gemm(a, b, m_counts=[5]), ValueError, r"^m_counts\[0\] is 5, but"),
    (lambda w, a, b: w.gemm_ar(a, b, k_counts=[8, 0]), ValueError, "^k_counts has 2 entries"),
    (lambda w, a, b: w.gemm_rs(a, b, m_counts=[7]), ValueError, "^m_counts add up to 7"),
    (lambda w, a, b: w.gemm_ag(a, b, out=a), ValueError, "^out has the shape"),
    (lambda w, a, b: w.gemm_ag(a, b, out=a.view(12, 4)[:6]), ValueError, "^out overlaps a"),
    (lambda w, a, b: w.all_reduce(a.int()), TypeError, "^input is torch.int32"),
    (lambda w, a, b: w.all_reduce(a.t()), ValueError, "^input has the strides"),
    (lambda w, a, b: w.all_reduce(a, out=a.half()), TypeError, "^out is torch.float16"),
    (lambda w, a, b: w.all_reduce(a.requires_grad_(), out=a), ValueError, "^out cannot be used"),
    (lambda w, a, b: w.all_gather(a[0, 0]), ValueError, "^input is a scalar"),
    (lambda w, a, b: w.all_gather(a, counts=[-1]), ValueError, "^counts .* negative"),
    (lambda w, a, b: w.all_to_all(a, counts=[6]), ValueError, "^counts must be 1 lists"),
    (lambda w, a, b: w.all_to_all(a, counts=[[5]]), ValueError, r"^counts\[0\] add up to 5"),
    (lambda w, a, b: w.empty((2, -1), a.dtype), ValueError, "in shape is -1"),
    (lambda w, a, b: w.empty(2, "half"), TypeError, "^dtype must be"),
]


@pytest.mark.parametrize(("call", "kind", "message"), REFUSALS)
def test_refusals_name_the_argument(solo, draw, call, kind, message):
    a, b = draw(6, 8), draw(4, 8)
    assert_same(solo.ag_gemm(a, b), product(a, b))  # a cached call must not hide a mistake
    with pytest.raises(kind, match=message):
        call(solo, a, b)
