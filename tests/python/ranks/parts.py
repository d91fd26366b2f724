import pytest
import torch

import ferry


def own(world, tensor, counts, dim=0):
    return tensor.split(counts, dim)[world.rank]


def uneven(world, total):
    """Rank 1 gets nothing, and rank 0 more than its share."""
    counts = [total // world.ranks] * world.ranks
    counts[1] = 0
    counts[0] += total - sum(counts)
    return counts


def product(a, b, bias=None):
    c = a.cpu().float() @ b.cpu().float().t()
    return (c if bias is None else c + bias.cpu().float()).to(a.device, a.dtype)


def assert_same(actual, expected):
    torch.testing.assert_close(actual, expected, rtol=0, atol=0)


def expect_fault(world, status, message, call):
    def finish():
        call()
        world.synchronize()

    with pytest.raises(ferry.Error, match=message) as caught:
        finish()
    assert caught.value.status == status
    with pytest.raises(ferry.Error, match=message):
        world.check()
