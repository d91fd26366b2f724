"""The stand-ins, against the reference forms of PyTorch's own operators."""

import inspect

import pytest
import torch
import torch.distributed as dist
import torch.distributed._symmetric_memory as symm_mem
from gradient_cases import Calls
from parts import assert_same, product

import ferry

SHAPES = [
    ((6, 12), 0),
    ((6, 12), 1),
    ((6, 6, 12), 0),
    ((2, 6, 12), 1),
    ((1, 6, 12), 1),
    ((2, 3, 12), 2),
]


@pytest.fixture
def group(device):
    return dist.group.WORLD.group_name


def reference(tensor):
    return tensor.cpu().float()


@pytest.mark.parametrize("name", ["fused_all_gather_matmul", "fused_matmul_reduce_scatter"])
def test_signatures(name):
    ours = inspect.signature(getattr(ferry, name)).parameters.values()
    theirs = getattr(torch.ops.symm_mem, name).default._schema.arguments
    assert [
        (p.name, p.kind == p.KEYWORD_ONLY, None if p.default is p.empty else p.default)
        for p in ours
    ] == [(a.name, a.kwarg_only, a.default_value) for a in theirs]


def twice(function, A, *args, **options):
    """A second call may skip the views of the first, and must not depend on its data."""
    function(A.neg(), *args, **options)
    return function(A, *args, **options)


@pytest.mark.parametrize(("shape", "dim"), SHAPES)
@pytest.mark.parametrize(
    ("count", "return_A"), [(0, True), (1, False), (1, True), (3, False), (6, True)]
)
def test_all_gather_matmul(group, draw, shape, dim, count, return_A):
    ranks, rank = dist.get_world_size(), dist.get_rank()
    A = draw(ranks, *shape)[rank]
    k = shape[-1] * (ranks if dim == len(shape) - 1 else 1)
    Bs = [draw(ranks, 7, k)[rank].t(), draw(k, 20)[:, ::2], draw(k, 1), draw(k, 0)]
    Bs = [*Bs, *Bs[:2]][:count]
    whole, products = twice(ferry.fused_all_gather_matmul, A, Bs, dim, group, return_A=return_A)
    right_whole, right_products = symm_mem._fused_all_gather_matmul_fallback(
        reference(A), [reference(B) for B in Bs], dim, group, return_A=return_A
    )
    assert_same([reference(C) for C in products], right_products)
    assert_same(None if whole is None else reference(whole), right_whole)


@pytest.mark.parametrize("by_rows", [False, True])
@pytest.mark.parametrize("dim", [0, 1])
def test_one_call_multiplies_every_b(group, draw, dim, by_rows):
    ranks = dist.get_world_size()
    whole, weights = draw(4 * ranks, 8 * ranks), [draw(n, 8 * ranks) for n in (24, 3, 0, 8)]
    Bs = [weight.t() if by_rows else weight.t().contiguous() for weight in weights]
    A = whole.chunk(ranks, dim)[dist.get_rank()]
    with Calls() as calls:
        ferry.fused_all_gather_matmul(A.neg(), Bs, dim, group, return_A=False)
    assert calls.names == ["all_gather_matmul_4"]
    found = ferry.fused_all_gather_matmul(A, Bs, dim, group)
    assert_same(found, (whole, [product(whole, weight) for weight in weights]))


@pytest.mark.parametrize(("shape", "dim"), SHAPES)
@pytest.mark.parametrize("reduce_op", ["sum", "avg"])
def test_matmul_reduce_scatter(group, draw, shape, dim, reduce_op):
    ranks, rank = dist.get_world_size(), dist.get_rank()
    A, B = draw(ranks, *shape)[rank], draw(ranks, 12, 18)[rank]
    if reduce_op == "avg":
        B *= ranks  # so that each rank's share is exact
    C = twice(ferry.fused_matmul_reduce_scatter, A, B, reduce_op, dim, group)
    right = symm_mem._fused_matmul_reduce_scatter_fallback(
        reference(A), reference(B), "sum", dim, group
    )
    assert_same(C, (right / (ranks if reduce_op == "avg" else 1)).to(C))
    assert C.is_contiguous()


@pytest.mark.parametrize("dim", [0, 1])
def test_an_average_that_fits_its_type_does_not_overflow(group, draw, dim):
    ranks = dist.get_world_size()
    A, B = draw(2, ranks, ranks, dtype=torch.float16).fill_(128)
    C = ferry.fused_matmul_reduce_scatter(A, B, "avg", dim, group)
    assert_same(C, torch.full_like(C, 128 * 128 * ranks))


@pytest.mark.parametrize("compiled", [False, True])
def test_autocast_changes_no_product(group, draw, device, compiled):
    def run(A, B):
        with torch.autocast(device.type, torch.bfloat16):
            return ferry.fused_all_gather_matmul(A, [B, B], 0, group)[1]

    A, B = draw(2, 8, dtype=torch.float16), draw(8, 8, dtype=torch.float16)
    products = (torch.compile(run, fullgraph=True, backend="aot_eager") if compiled else run)(A, B)
    assert_same(products, [product(A, B.t()).repeat(dist.get_world_size(), 1)] * 2)


def test_they_run_on_a_given_world_until_it_is_closed(new_world, solo_group, draw):
    A, group = draw(4, 4), solo_group.group_name
    with new_world(solo_group) as world:
        ferry.use_world(world)
        world.abort()
        with pytest.raises(ferry.Error, match="aborted"):
            ferry.fused_matmul_reduce_scatter(A, A, "sum", 0, group)
    assert_same(ferry.fused_matmul_reduce_scatter(A, A, "sum", 0, group), product(A, A.t()))


def test_any_strides_are_taken(group, draw):
    ranks = dist.get_world_size()
    A, B = draw(8).expand(ranks, 8), draw(8, 1).expand(8, 5)
    assert_same(ferry.fused_all_gather_matmul(A, [B], 0, group)[1], [(A @ B).repeat(ranks, 1)])
    assert_same(ferry.fused_matmul_reduce_scatter(A, B, "sum", 0, group), A[:1] @ B * ranks)


def test_under_the_compiler(draw):
    group = dist.new_group().group_name  # whose world is made while compiling

    def mlp(x, gate, up, down):
        _, (g, u) = ferry.fused_all_gather_matmul(x, [gate, up], 1, group, return_A=False)
        return ferry.fused_matmul_reduce_scatter(g + u, down, "avg", 1, group)

    compiled = torch.compile(mlp, fullgraph=True, dynamic=True, backend="aot_eager")
    weights = draw(8, 10), draw(8, 10), draw(10, 8)
    for length in (3, 5):
        x = draw(dist.get_world_size(), 2, length, 8)[dist.get_rank()]
        assert_same(compiled(x, *weights), mlp(x, *weights))


def test_they_still_run_after_a_refusal_has_broken_the_graph(solo_group, draw):
    A, group = draw(4, 4), solo_group.group_name

    @torch.compile(backend="eager")
    def run(reduce_op):
        return ferry.fused_matmul_reduce_scatter(A, A, reduce_op, 0, group)

    with pytest.raises(ValueError, match="reduce_op"):
        run("max")
    assert_same(run("sum"), product(A, A.t()))


def test_refusals_name_the_argument(solo_group, draw):
    A, B, group = draw(4, 8), draw(8, 2), solo_group.group_name
    gather, scatter = ferry.fused_all_gather_matmul, ferry.fused_matmul_reduce_scatter
    for call, kind, message in [
        (lambda: gather(A.float(), [B], 0, group), TypeError, "^A is torch.float32"),
        (lambda: gather(A[0], [B], 0, group), ValueError, "^A has the shape"),
        (lambda: gather(A, B, 0, group), TypeError, "^Bs must be a list"),
        (lambda: gather(A, [B, A], 0, group), ValueError, r"^Bs\[1\] has the shape"),
        (lambda: gather(A, [B], 2, group), ValueError, "^gather_dim is 2"),
        (lambda: gather(A, [B], 0, "nobody"), ValueError, "^group_name is 'nobody'"),
        (lambda: scatter(A, B.to("meta"), "sum", 0, group), ValueError, "^B is on meta"),
        (lambda: scatter(A, B, "max", 0, group), ValueError, "^reduce_op is 'max'"),
    ]:
        with pytest.raises(kind, match=message):
            call()
