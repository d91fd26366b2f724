"""World.ag_gemm_swiglu(), against float64."""

import pytest
import torch
from gradient_cases import Calls
from parts import own, uneven
from torch.nn.functional import silu
from torch.testing import assert_close
from training import compile_apart, compiled

K = 24


def reference(a, gate, up):
    return silu(a @ gate.t()) * (a @ up.t())


def operands(world, draw, even, dtype=torch.float16):
    """The whole matrices in float64, this rank's parts, and the counts.

    Their sums are exact in float32, but have too many bits for either 16-bit type.
    """
    m, n = (world.split(total * world.ranks) if even else uneven(world, 17) for total in (4, 8))
    n = n[::-1]
    shapes = (sum(m), K), (sum(n), K), (sum(n), K)
    whole = [draw(*shape).double() / 2 + draw(*shape).double() / 128 for shape in shapes]
    whole = [each.to(dtype).double() for each in whole]
    mine = [
        own(world, each, counts).to(dtype) for each, counts in zip(whole, (m, n, n), strict=True)
    ]
    return whole, mine, m, n


@pytest.mark.parametrize("dtype", [torch.bfloat16, torch.float16])
@pytest.mark.parametrize("even", [True, False])
def test_it_is_rounded_once(world, draw, even, dtype):
    whole, mine, m, n = operands(world, draw, even, dtype)
    counts = {} if even else {"m_counts": m, "n_counts": n}
    world.ag_gemm_swiglu(*(each.neg() for each in mine), **counts)
    found = world.ag_gemm_swiglu(*mine, **counts)
    assert found.dtype == dtype
    half_an_ulp = 0.51 * torch.finfo(dtype).eps
    assert_close(found.double(), own(world, reference(*whole), n, 1), rtol=half_an_ulp, atol=1e-7)


def test_a_world_with_only_the_vendors_gemm_rounds_gate_and_up_too(new_world, draw):
    with new_world(settings="gemm_kernels=0") as world:
        whole, mine, m, n = operands(world, draw, False)
        for _ in range(2):
            found = world.ag_gemm_swiglu(*mine, m_counts=m, n_counts=n)
            assert_close(found.double(), own(world, reference(*whole), n, 1), rtol=6e-3, atol=1e-4)


@pytest.mark.parametrize(
    ("even", "wanted", "compiles"),
    [(True, [0, 1, 2], False), (False, [0], False), (False, [2], False), (False, [0, 1, 2], True)],
)
def test_gradients(world, draw, even, wanted, compiles):
    whole, mine, m, n = operands(world, draw, even)
    counts = {} if even else {"m_counts": m, "n_counts": n}
    weights = draw(sum(m), sum(n), dtype=torch.float16)
    loss = (reference(*(each.requires_grad_() for each in whole)) * weights).sum()
    expected = torch.autograd.grad(loss, whole)

    def run(*args):
        return world.ag_gemm_swiglu(*args, **counts)

    leaves = [mine[index].requires_grad_() for index in wanted]
    result = (compile_apart(world, run) if compiles else run)(*mine)
    found = torch.autograd.grad(result, leaves, own(world, weights, n, 1))
    for index, gradient in zip(wanted, found, strict=True):
        right = own(world, expected[index], n if index else m)
        assert_close(gradient.double(), right, rtol=0, atol=3e-3 * expected[index].abs().max())


def test_it_is_one_call_that_compiles_for_any_height(world, draw):
    gate, up = draw(2, 8, K) / 4
    with Calls() as calls:
        world.ag_gemm_swiglu(draw(2, K), gate, up)
    assert calls.names == ["ag_gemm_swiglu"]
    run = compiled(lambda a: world.ag_gemm_swiglu(a, gate, up), dynamic=True)
    for a in (draw(3, K), draw(5, K)):
        assert_close(run(a), world.ag_gemm_swiglu(a, gate, up), rtol=0, atol=0)


def test_refusals_name_the_argument(solo, draw):
    a, b = draw(4, 8), draw(8, 8)
    for args, kind, message in [
        ((a.float(), b, b), TypeError, "^a is torch.float32"),
        ((a, b, b.half()), TypeError, "^up is torch.float16"),
        ((a, b, a), ValueError, r"^up has the shape \(4, 8\); it must be \(8, 8\)"),
        ((a, b[:, :4], b), ValueError, "^gate has the shape"),
        ((a, b.t(), b), ValueError, "^gate has the strides"),
    ]:
        with pytest.raises(kind, match=message):
            solo.ag_gemm_swiglu(*args)
