from functools import partial

import pytest
import torch
from parts import assert_same, expect_fault, uneven
from torch.distributed.algorithms._checkpoint.checkpoint_wrapper import checkpoint_wrapper
from torch.utils.checkpoint import (
    CheckpointPolicy,
    checkpoint,
    create_selective_checkpoint_contexts,
    set_checkpoint_early_stop,
)
from training import compile_apart, compiled, gated_block, trained


def plain(block, **options):
    return lambda *args: checkpoint(block, *args, use_reentrant=False, **options)


def reentrant(block):
    return lambda *args: checkpoint(block, *args, use_reentrant=True)


def to_the_end(block):
    def run(*args):
        with set_checkpoint_early_stop(False):
            return plain(block)(*args)

    return run


def selective(block, calls, others=CheckpointPolicy.PREFER_RECOMPUTE):
    def policy(_context, operator, *_args, **_kwargs):
        return calls if operator.namespace == "ferry" else others

    return plain(block, context_fn=partial(create_selective_checkpoint_contexts, policy))


def wrapped(block):
    class Module(torch.nn.Module):
        def forward(self, *args):
            return block(*args)

    return checkpoint_wrapper(Module())


FORMS = {
    "plain": plain,
    "reentrant": reentrant,
    "to the end": to_the_end,
    "nested": lambda block: plain(plain(block)),
    "nested in a reentrant one": lambda block: reentrant(plain(block)),
    "saving the calls": partial(selective, calls=CheckpointPolicy.MUST_SAVE),
    "repeating the calls": partial(selective, calls=CheckpointPolicy.MUST_RECOMPUTE),
    "wrapped": wrapped,
}


@pytest.mark.parametrize("form", FORMS)
def test_a_checkpoint_changes_no_number(world, draw, form):
    block, leaves = gated_block(world, draw, uneven(world, 7))
    assert_same(trained(FORMS[form](block), leaves), trained(block, leaves))


@pytest.mark.parametrize("form", ["reentrant", "nested", "repeating the calls", "wrapped"])
def test_a_compiled_checkpoint_repeats_no_call(world, draw, form):
    """So it pairs with a rank that has no checkpoint."""
    block, leaves = gated_block(world, draw, uneven(world, 7))
    run = compiled(FORMS[form](block)) if world.rank < 2 else block
    assert_same(trained(run, leaves), trained(block, leaves))


def test_a_checkpoint_around_compiled_code_repeats_its_calls(world, draw):
    block, leaves = gated_block(world, draw, uneven(world, 7))
    assert_same(trained(plain(compile_apart(world, block)), leaves), trained(block, leaves))


def with_statistics(world, block):
    """Adds a call with `out` and one with two results, and uses them in the backward pass."""

    def run(x, gate, up, down):
        total = gate.detach().clone()
        world.all_reduce(total, out=total)
        c, whole = world.ag_gemm(up.detach(), down.detach(), return_a=True)
        return block(x, gate * total, up * c[:8], down * whole[-8:])

    return run


@pytest.mark.parametrize("budget", [0.0, 0.4])
def test_a_memory_budget_repeats_no_call(world, draw, budget):
    block, leaves = gated_block(world, draw, uneven(world, 7))
    run = with_statistics(world, block)
    with torch._functorch.config.patch(activation_memory_budget=budget):
        assert_same(trained(compile_apart(world, run), leaves), trained(run, leaves))


def test_a_regions_memory_budget_repeats_no_call(world, draw):
    if not hasattr(torch.autograd.graph, "region_activation_memory_budget"):
        pytest.skip("this PyTorch has no region_activation_memory_budget")
    block, leaves = gated_block(world, draw, uneven(world, 7))
    eager = with_statistics(world, block)

    def run(*args):
        with torch.autograd.graph.region_activation_memory_budget(0.0):
            return eager(*args)

    mine = compiled(run) if world.rank == 0 else eager
    assert_same(trained(mine, leaves), trained(eager, leaves))


@pytest.mark.parametrize("wrap", [lambda function: function, compiled], ids=["eager", "compiled"])
def test_a_selective_checkpoint_of_a_call_with_out(world, draw, wrap):
    block, leaves = gated_block(world, draw, uneven(world, 7))
    run = with_statistics(world, block)
    saving = selective(run, CheckpointPolicy.MUST_SAVE)
    assert_same(trained(wrap(saving), leaves), trained(run, leaves))


def test_an_exception_after_the_call_is_no_refusal(world, draw):
    def pack(_tensor):
        raise KeyError("the hook's own")

    a, b = draw(2, 8).requires_grad_(), draw(4, 8)
    if world.rank == 0:
        with torch.autograd.graph.saved_tensors_hooks(pack, pack), pytest.raises(KeyError):
            world.ag_gemm(a, b)
    else:
        world.ag_gemm(a, b)
    assert_same(world.all_reduce(b), b * world.ranks)


@pytest.mark.parametrize("wrap", [plain, reentrant])
def test_a_repeated_call_does_not_pair_with_the_next_step(new_world, draw, wrap):
    def step(x):
        with torch.no_grad():
            total = world.all_reduce(x)
        return x * total

    def steps(x):
        for _ in range(2):
            (wrap(step) if world.rank == 0 else step)(x).sum().backward()
            world.synchronize()  # a checkpoint that an exception leaves keeps its hooks in force

    with new_world() as world:
        expect_fault(world, "mismatch", "disagree", lambda: steps(draw(8).requires_grad_()))
