"""With kernels of Inductor's own, which take too long to compile for the CPU, and its graphs."""

import os

import pytest
import torch
from parts import assert_same, uneven
from torch.utils.checkpoint import checkpoint
from training import compiled, gated_block, trained

pytestmark = pytest.mark.skipif(os.environ["FERRY_TEST_DEVICE"] == "cpu", reason="needs a GPU")

MODES = ["default", "reduce-overhead"]


@pytest.mark.parametrize("mode", MODES)
@pytest.mark.parametrize("heap", [False, True])
def test_calls_with_out_keep_their_order_around_an_empty_shard(world, draw, heap, mode):
    """Inductor fuses its two kernels where `t` has rows, which could hold the first call back."""

    def step(x, y, t):
        doubled = t * 2
        world.all_reduce(x, out=x)
        world.all_reduce(y, out=y)
        return doubled, t + y

    run = compiled(step, "inductor", mode=mode)
    x, y = (world.empty(64, torch.float32) if heap else draw(64).float() for _ in range(2))
    for tensor in (x, y):
        torch._dynamo.mark_static_address(tensor)  # or no graph may write to it
    for _ in range(4):  # it warms up, records, and replays
        values, t = draw(2, 64).float(), draw(5, 64).float()[: 5 * (world.rank != 1)]
        _, total = run(x.copy_(values[0]), y.copy_(values[1]), t)
        assert_same((x, y, total), (*(values * world.ranks), t + values[1] * world.ranks))


@pytest.mark.parametrize("mode", MODES)
@pytest.mark.parametrize("checkpoints", [False, True])
def test_training_with_uneven_shards(world, draw, checkpoints, mode):
    block, leaves = gated_block(world, draw, uneven(world, 7))

    def step(*args):
        return checkpoint(block, *args, use_reentrant=False) if checkpoints else block(*args)

    # Each of Inductor's kernels rounds once here, as eager mode does.
    run = compiled(step, "inductor", mode=mode)
    for _ in range(4):
        leaves[1].detach().copy_(draw(world.ranks, 8, 8)[world.rank] / 8)
        expected = trained(block, leaves)
        torch.compiler.cudagraph_mark_step_begin()
        actual = trained(run, leaves)
        torch.testing.assert_close(actual, expected, rtol=torch.finfo(torch.bfloat16).eps, atol=0)
