"""Calls pair only with their like: not across shapes, types, steps or threads."""

import contextlib
import threading
from concurrent.futures import ThreadPoolExecutor

import pytest
import torch
import torch.distributed as dist
from parts import assert_same, expect_fault, product

import ferry
from ferry._core.member import find

BF16 = torch.bfloat16


def gather(A, Bs, dim=0, **options):
    return ferry.fused_all_gather_matmul(A, Bs, dim, dist.group.WORLD.group_name, **options)


def scatter(A, B, reduce_op="sum", dim=0):
    return ferry.fused_matmul_reduce_scatter(A, B, reduce_op, dim, dist.group.WORLD.group_name)


@pytest.fixture
def fresh(new_world):
    """A world that the stand-ins use too."""
    with new_world(heap_bytes=4096, workspace_bytes=1 << 16) as world:
        ferry.use_world(world)
        yield world


# Each takes a world, `draw`, and whether this is the odd rank. All move equally many bytes.
DISAGREEMENTS = {
    "shape": lambda w, t, odd: w.all_reduce(t(2, 3) if odd else t(3, 2)),
    "rows": lambda w, t, odd: w.all_gather(t(2, 3) if odd else t(3, 2)),
    "empty rows": lambda w, t, odd: w.all_gather(t(2 + odd, 0)),
    "type": lambda w, t, odd: w.all_to_all(t(3, dtype=torch.int32 if odd else torch.uint32)),
    "trailing": lambda w, t, odd: w.reduce_scatter(t(3, 1, 2) if odd else t(3, 2, 1)),
    "empty()": lambda w, t, odd: w.empty(1, BF16) if odd else w.all_gather(t(1, 1).long()),
    "bias": lambda w, t, odd: w.gemm_ar(t(3, 8), t(4, 8), t(4) if odd else None),
    "batch": lambda w, t, odd: gather(t(2, 3, 8) if odd else t(3, 2, 8), [t(8, 4)]),
    "gather_dim": lambda w, t, odd: gather(t(2, 2, 8), [], int(odd)),
    "later B": lambda w, t, odd: gather(t(2, 8), [t(8, 4), t(8, 4 + odd)]),
    "fifth B": lambda w, t, odd: gather(t(2, 8), [*[t(8, 4)] * 4, t(8, 4 + odd)]),
    "scatter_dim": lambda w, t, odd: scatter(t(3, 8), t(8, 3), dim=int(odd)),
    "reduce_op": lambda w, t, odd: scatter(t(3, 8), t(8, 4), "avg" if odd else "sum"),
}


@pytest.mark.parametrize("what", DISAGREEMENTS)
def test_what_differs_between_ranks_is_a_mismatch(fresh, draw, what):
    call = DISAGREEMENTS[what]
    expect_fault(fresh, "mismatch", "disagree", lambda: call(fresh, draw, fresh.rank == 1))


def test_ranks_that_disagree_on_empty_keep_their_world(fresh):
    for mine in (((3, 2), BF16), ((2, 3), torch.float16)):
        with pytest.raises(ferry.Error, match=r"disagree on empty\(\)") as caught:
            fresh.empty(*(mine if fresh.rank == 1 else ((2, 3), BF16)))
        assert caught.value.status == "mismatch"
    assert fresh.empty((2, 3), BF16).shape == (2, 3)


def test_ranks_may_differ_in_how_they_spell_a_call(world, draw):
    a, b, odd = draw(2, 8), draw(4, 8), world.rank == 1
    given = {"counts": [2] * world.ranks, "out": a.new_empty(2 * world.ranks, 8)} if odd else {}
    assert_same(world.all_gather(a, **given), a.repeat(world.ranks, 1))
    _, (C,) = gather(a, [b.t()], -2 if odd else 0, return_A=odd)
    assert_same(C, product(a, b).repeat(world.ranks, 1))


# Each passes through other layers of the package before it raises.
REFUSALS = {
    "check": lambda w, x: w.all_reduce(x.double()),
    "schema": lambda w, x: w.all_reduce(x.tolist()),
    "library": lambda w, x: w.gemm_ar(x, x, out=x),
    "autograd": lambda w, x: w.ag_gemm(x.clone().requires_grad_(), x[:, :1]),
    "memory": lambda w, x: w.gemm_ag(x.new_empty(1 << 24, 1), x.new_empty(1 << 24, 1)),
    "counts": lambda w, x: w.all_to_all(x, counts=[1]),
    "empty": lambda w, x: w.empty(-1, x.dtype),
    "B": lambda w, x: gather(x, [x, x[:1]]),
    "A": lambda w, x: gather(None, [x]),
    "reduce_op": lambda w, x: scatter(x, x, "max"),
    "group": lambda w, x: ferry.fused_all_gather_matmul(x, [x], 0, "nobody"),
}
REFUSED = (TypeError, ValueError, RuntimeError)


def test_every_refusal_counts_once_and_waits_for_nobody(fresh, draw):
    x = draw(3, 3)
    for name, refusal in REFUSALS.items():
        if name == "group":  # which counts on the stand-ins' other worlds too
            with pytest.raises(REFUSED):
                refusal(fresh, x)
            continue
        if fresh.rank == 1:
            with pytest.raises(REFUSED):
                refusal(fresh, x)
        dist.barrier()
        if fresh.rank != 1:
            with pytest.raises(ValueError, match="takes no counts"):
                torch.ops.ferry.all_reduce(fresh.name, x, [1])
        assert_same(fresh.all_reduce(x), x * fresh.ranks)


def test_a_refusal_on_one_rank_never_mixes_two_steps(fresh, draw):
    x = draw(4)
    if fresh.rank == 1:
        with pytest.raises(TypeError):
            fresh.all_reduce(x.double())
    expect_fault(fresh, "mismatch", "skipped", lambda: fresh.all_reduce(x))


def test_a_refusal_counts_before_the_stand_ins_have_a_world(new_world, draw):
    group, x = dist.new_group(), draw(3, 3)
    if dist.get_rank() == 1:
        with pytest.raises(ValueError, match="reduce_op"):
            ferry.fused_matmul_reduce_scatter(x, x, "max", 0, group.group_name)
    with new_world(group) as world:
        ferry.use_world(world)
        expect_fault(
            world,
            "mismatch",
            "skipped",
            lambda: ferry.fused_matmul_reduce_scatter(x, x, "sum", 0, group.group_name),
        )


def test_threads_that_race_fault_the_world(fresh, draw):
    start, ones = threading.Barrier(2), draw(4).fill_(1)

    def race(value):
        start.wait()
        with contextlib.suppress(ferry.Error):
            while True:
                total = fresh.all_reduce(ones * value)
                assert (total == value * fresh.ranks).all() or total.isnan().all()

    with ThreadPoolExecutor(2) as pool:
        list(pool.map(race, (1, 8) if fresh.rank else (8, 1)))
    with pytest.raises(ferry.Error, match=r"two threads|aborted") as caught:
        fresh.check()
    messages = [None] * fresh.ranks
    dist.all_gather_object(messages, str(caught.value))
    assert any("two threads" in message for message in messages)


def test_asking_whether_a_call_runs_is_no_race(solo, draw):
    member, x, done = find(solo.name), draw(64), threading.Event()

    def look():
        while not done.is_set():
            member.is_in_call()

    with ThreadPoolExecutor(1) as pool:
        member.take_turn()
        assert pool.submit(member.is_in_call).result()
        member.end_turn()
        assert not pool.submit(member.is_in_call).result()
        looker = pool.submit(look)
        try:
            for _ in range(100):
                assert_same(solo.all_reduce(x), x)
        finally:
            done.set()
        looker.result()


def test_threads_may_take_turns_while_another_watches(fresh, draw):
    x, done = draw(4, 8), threading.Event()

    def watch():
        while not done.wait(0.001):
            fresh.check()
            fresh.synchronize()
            fresh.explain("ag_gemm", x, x)

    with ThreadPoolExecutor(2) as pool:
        watcher = pool.submit(watch)
        try:
            for _ in range(4):
                assert_same(pool.submit(fresh.all_reduce, x).result(), x * fresh.ranks)
                assert_same(fresh.all_reduce(-x), -x * fresh.ranks)
        finally:
            done.set()
        watcher.result()
