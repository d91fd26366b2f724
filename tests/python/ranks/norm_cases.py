"""The residual and the RMSNorm inside the all-reduce and the GEMM-AR."""

import os

import pytest
import torch
from parts import assert_same, expect_fault, own, uneven
from training import compile_apart, compiled

EPS = 1e-6
FP8 = [torch.float8_e4m3fn, torch.float8_e4m3fnuz, torch.float8_e5m2]


def operands(world, shape, dtype=torch.bfloat16, wild=True):
    """x, the residual and the weight. Wild rows differ widely; one is zero and one has a NaN."""
    generator = torch.Generator().manual_seed(len(shape))
    values = torch.randn(world.ranks + 1, *shape, generator=generator)
    rows = values.view(world.ranks + 1, shape[:-1].numel(), shape[-1])
    if wild and rows.shape[1] > 2:
        reach = 10 if dtype == torch.float16 else 30
        rows *= torch.linspace(-reach, reach, rows.shape[1]).exp2()[:, None]
        rows[:, 1], rows[0, 2, :1] = 0, torch.nan
    weight = torch.randn(shape[-1], generator=generator)
    return [each.to(world.device, dtype) for each in (values[world.rank], values[-1], weight)]


def exact_norm(total, weight, unit_offset=False):
    wide = total.double()
    factor = torch.rsqrt(wide.square().mean(-1, keepdim=True) + EPS)
    return wide * factor * (weight.double() + unit_offset)


def assert_right(results, summed, residual, weight, unit_offset=False):
    normed, total = results
    torch.testing.assert_close(total, summed + residual, rtol=0, atol=0, equal_nan=True)
    assert (normed.dtype, normed.shape) == (total.dtype, total.shape)
    kind = torch.finfo(normed.dtype)
    torch.testing.assert_close(
        normed.double(),
        exact_norm(total, weight, unit_offset),
        rtol=kind.eps / 2 + 1e-6,
        atol=kind.smallest_normal * kind.eps / 2,
        equal_nan=True,
    )


def assert_quantised(actual, scales, normed):
    """As PyTorch does it on the CPU, where a division is no product with a reciprocal."""
    wide, largest = normed.cpu().float(), torch.finfo(actual.dtype).max
    expected = wide.abs().amax(-1, keepdim=True) / torch.tensor([largest])
    expected[expected == 0] = 1
    torch.testing.assert_close(scales.cpu(), expected, rtol=0, atol=0, equal_nan=True)
    values = (wide / expected).clamp(-largest, largest).to(actual.dtype)
    numbers = ~values.float().isnan()
    assert_same(actual.cpu().float().isnan(), ~numbers)
    assert_same(actual.cpu().view(torch.uint8)[numbers], values.view(torch.uint8)[numbers])


@pytest.mark.parametrize("dtype", [torch.bfloat16, torch.float16, torch.float32])
@pytest.mark.parametrize("shape", [(2, 7168), (3, 5, 1001), (1,), (0, 8), (4, 0)])
def test_all_reduce_rmsnorm(world, dtype, shape):
    x, residual, weight = operands(world, torch.Size(shape), dtype)
    before, summed = residual.clone(), world.all_reduce(x)
    for unit_offset in (False, True):
        results = world.all_reduce_rmsnorm(x, residual, weight, EPS, unit_offset=unit_offset)
        assert_right(results, summed, before, weight, unit_offset)

    version = residual._version
    results = world.all_reduce_rmsnorm(x, residual, weight, EPS, inplace=True)
    assert results[1] is residual
    assert residual._version > version
    assert_right(results, summed, before, weight)


@pytest.mark.parametrize("leading", [(), (2,), (3, 70), (0,)])
def test_gemm_ar_rmsnorm(world, draw, leading):
    counts = uneven(world, 48)
    a = own(world, draw(*leading, 48), counts, -1).contiguous()
    b, bias = own(world, draw(700, 48), counts, 1), draw(700)
    _, residual, weight = operands(world, torch.Size([*leading, 700]))
    rows = a.view(residual.shape[:-1].numel(), a.shape[-1])
    summed = world.gemm_ar(rows, b, bias, k_counts=counts).view_as(residual)
    call = (a, b, residual, weight, EPS)
    results = world.gemm_ar_rmsnorm(*call, bias=bias, k_counts=counts)
    assert_right(results, summed, residual, weight)

    quantised, total, scales = world.gemm_ar_rmsnorm(
        *call, bias=bias, k_counts=counts, quantize=FP8[0], inplace=True
    )
    assert total is residual
    assert_quantised(quantised, scales, results[0])
    assert_same(total, results[1])


@pytest.mark.parametrize("fp8", FP8)
def test_rows_are_quantised_from_the_rounded_norm(world, fp8):
    x, residual, weight = operands(world, torch.Size([2, 9, 333]))
    normed, total = world.all_reduce_rmsnorm(x, residual, weight, EPS)
    quantised, same_total, scales = world.all_reduce_rmsnorm(x, residual, weight, EPS, quantize=fp8)
    assert (quantised.dtype, scales.shape, scales[0, 1].item()) == (fp8, (2, 9, 1), 1)
    assert_same(same_total.view(torch.int16), total.view(torch.int16))
    assert_quantised(quantised, scales, normed)


@pytest.mark.parametrize("dtype", [torch.bfloat16, torch.float16])
@pytest.mark.parametrize("fp8", FP8)
def test_every_value_is_converted_as_by_pytorch(solo, dtype, fp8):
    """A row of ones has its weight as its norm, and the scale 1 if that has the largest value."""
    values = torch.arange(-(2**15), 2**15).to(torch.int16).view(dtype)
    in_range = values[values.abs() <= torch.finfo(fp8).max]
    for weight in (in_range, values[values.isfinite()], values):
        ones = torch.ones_like(weight, device=solo.device)
        actual, _, scale = solo.all_reduce_rmsnorm(
            ones, ones * 0, weight.to(solo.device), 0.0, quantize=fp8
        )
        assert_quantised(actual, scale, weight)
        if weight is in_range:
            assert_same(actual.cpu().view(torch.uint8), weight.to(fp8).view(torch.uint8))


def layer(world, fused):
    """Both calls, or what they stand for."""

    def norm(summed, residual, weight, unit_offset):
        total = summed + residual
        return exact_norm(total, weight, unit_offset).to(total.dtype), total

    def run(x, residual, weight, b, bias):
        if fused:
            y, total = world.all_reduce_rmsnorm(x, residual, weight, EPS)
            y, total = world.gemm_ar_rmsnorm(y, b, total, weight, EPS, bias=bias, unit_offset=True)
        else:
            y, total = norm(world.all_reduce(x), residual, weight, False)
            summed = world.gemm_ar(y.flatten(0, 1), b, bias).view_as(total)
            y, total = norm(summed, total, weight, True)
        return y * (1 + world.rank) + total

    return run


@pytest.mark.parametrize("compiles", [False, True])
def test_gradients_are_those_of_the_separate_steps(world, draw, compiles):
    leaves = operands(world, torch.Size([2, 3, 16]), torch.float16, wild=False)
    leaves += [draw(world.ranks, 16, 16)[world.rank].half() / 8, draw(16).half()]
    leaves = [leaf.requires_grad_() for leaf in leaves]
    fused = compile_apart(world, layer(world, True)) if compiles else layer(world, True)
    dy = draw(2, 3, 16).half()
    actual = torch.autograd.grad(fused(*leaves), leaves, dy)
    expected = torch.autograd.grad(layer(world, False)(*leaves), leaves, dy)
    for one, other in zip(actual, expected, strict=True):
        torch.testing.assert_close(one, other, rtol=0, atol=other.abs().max().item() / 200)


@pytest.mark.parametrize("compiles", [False, True])
def test_a_quantised_result_has_no_gradient(world, compiles):
    def run(x, residual, weight):
        normed, _, scales = world.all_reduce_rmsnorm(x, residual, weight, EPS, quantize=FP8[0])
        return normed.float() * scales

    x, residual, weight = operands(world, torch.Size([2, 8]))
    y = (compiled(run) if compiles else run)(x, residual, weight.requires_grad_())
    with pytest.raises(NotImplementedError, match="no gradient, as it quantises"):
        y.sum().backward()


def test_one_graph_serves_every_number_of_rows(world, draw):
    def run(x, residual, weight, b):
        y, _ = world.all_reduce_rmsnorm(x, residual, weight, EPS, inplace=True)
        y, total, scales = world.gemm_ar_rmsnorm(y, b, residual, weight, EPS, quantize=FP8[2])
        return y.view(torch.uint8), total, scales

    traced, b = compiled(run, "inductor", dynamic=True), draw(24, 24)
    for rows in (5, 9):
        x, residual, weight = operands(world, torch.Size([2, rows, 24]), wild=False)
        x, residual, other = x.clone(), residual.clone(), residual.clone()
        with torch.compiler.set_stance("default" if rows == 5 else "fail_on_recompile"):
            assert_same(traced(x, residual, weight, b), run(x, other, weight, b))
        assert_same(residual, other)


@pytest.mark.skipif(os.environ["FERRY_TEST_DEVICE"] == "cpu", reason="needs a GPU")
def test_a_graph_replays_a_norm(world):
    x, residual, weight = operands(world, torch.Size([2, 7168]))
    graph = torch.cuda.CUDAGraph()
    with torch.cuda.graph(graph):
        results = world.all_reduce_rmsnorm(x, residual, weight, EPS, inplace=True)
    for _ in range(3):
        before = residual.clone()
        graph.replay()
        assert_right(results, world.all_reduce(x), before, weight)


@pytest.mark.parametrize("inplace", [False, True])
def test_bad_arguments_are_refused_by_name(world, draw, inplace):
    good = {"x": draw(2, 8), "residual": draw(2, 8), "weight": draw(8), "eps": EPS}
    for change, kind, message in [
        ({"x": draw(2, 8).to(FP8[0])}, TypeError, "Ferry sums bfloat16"),
        ({"x": draw(2, 8)[0, 0]}, ValueError, "x is a scalar"),
        ({"residual": draw(16)}, ValueError, r"residual has the shape \(16,\)"),
        ({"residual": draw(8, 2).t()}, ValueError, "residual has the strides"),
        ({"weight": draw(8).float()}, TypeError, "weight is torch.float32, but x is"),
        ({"weight": draw(1, 8)}, ValueError, r"it must be \(8,\)"),
        ({"eps": None}, TypeError, "eps must be a number"),
        ({"eps": -1.0}, ValueError, "eps is -1"),
        ({"quantize": torch.float8_e5m2fnuz}, TypeError, "quantize is torch.float8_e5m2fnuz"),
    ]:
        with pytest.raises(kind, match=message):
            world.all_reduce_rmsnorm(**good | change, inplace=inplace)
    assert_same(world.all_reduce_rmsnorm(**good)[1], good["x"] * world.ranks + good["residual"])


def test_ranks_that_disagree_get_only_nan(new_world, draw):
    with new_world() as world:
        residual = draw(2, 8)
        arguments = draw(2, 8), residual, draw(8), EPS * (1 + world.rank)
        expect_fault(
            world, "mismatch", "norms", lambda: world.all_reduce_rmsnorm(*arguments, inplace=True)
        )
        assert residual.isnan().all()
