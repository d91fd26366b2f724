"""torch.ops.symm_mem after ferry.enable(), against products of whole tensors."""

import pytest
import torch
import torch.distributed as dist
from torch import nn
from torch._inductor import config
from torch.distributed.device_mesh import DeviceMesh
from torch.distributed.tensor import Shard
from torch.distributed.tensor.parallel import ColwiseParallel, RowwiseParallel, parallelize_module

from ferry._drop_in import survey

ops = torch.ops.symm_mem
GATHER, SCATTER = "fused_all_gather_matmul", "fused_matmul_reduce_scatter"
TYPES = [(torch.bfloat16, "ferry"), (torch.float16, "ferry"), (torch.float32, "pytorch")]


@pytest.fixture(scope="module")
def ordinary_group(device):
    enough = device.type == "cuda" and torch.cuda.device_count() >= dist.get_world_size()
    return dist.new_group(backend="nccl" if enough else "gloo")


@pytest.fixture(params=["ferry", "ordinary"])
def group(request, ordinary_group, device):
    if request.param == "ferry":
        return dist.group.WORLD.group_name
    if device.type == "cuda" and dist.get_backend(ordinary_group) == "gloo":
        pytest.skip("NCCL needs a GPU for each rank")
    return ordinary_group.group_name


def assert_same(actual, expected):
    torch.testing.assert_close(actual, expected, rtol=0, atol=0)


def product(A, B):
    return (A.cpu().float() @ B.cpu().float()).to(A)


def on_meta(operator, *args, **options):
    """What the compiler takes the results to be."""
    meta = torch.utils._pytree.tree_map_only(torch.Tensor, lambda each: each.to("meta"), args)
    return operator(*meta, **options)


@pytest.mark.parametrize("dim", [0, 1, 2])
@pytest.mark.parametrize(("dtype", "who"), TYPES)
def test_all_gather_matmul(group, draw, counted, rank, ranks, dim, dtype, who):
    A, Bs = draw(8, 12, 16, dtype=dtype), [draw(ranks, 16, n, dtype=dtype)[rank] for n in (5, 8, 1)]
    with counted() as calls:
        whole, Cs = ops.fused_all_gather_matmul(A.chunk(ranks, dim)[rank], Bs, dim, group)
    assert calls[who][GATHER] == 1
    assert_same([whole, *Cs], [A, *(product(A, B) for B in Bs)])
    meta, meta_Cs = on_meta(ops.fused_all_gather_matmul, A.chunk(ranks, dim)[rank], Bs, dim, group)
    assert [each.stride() for each in (whole, *Cs)] == [each.stride() for each in (meta, *meta_Cs)]


@pytest.mark.parametrize("dtype", [torch.bfloat16, torch.float32])
def test_all_gather_matmul_without_a(group, draw, rank, ranks, dtype):
    A, B = draw(8, 16, dtype=dtype), nn.Parameter(draw(6, 16, dtype=dtype))
    whole, Cs = ops.fused_all_gather_matmul(A.chunk(ranks)[rank], [B.t()], 0, group, return_A=False)
    assert whole is None
    assert_same(Cs, [product(A, B.t())])


@pytest.mark.parametrize("dim", [0, 1, 2])
@pytest.mark.parametrize("reduce_op", ["sum", "avg"])
@pytest.mark.parametrize(("dtype", "who"), TYPES)
def test_matmul_reduce_scatter(group, draw, counted, rank, ranks, dim, reduce_op, dtype, who):
    As, Bs = draw(ranks, 8, 12, 6, dtype=dtype), draw(ranks, 6, 16, dtype=dtype)
    with counted() as calls:
        C = ops.fused_matmul_reduce_scatter(As[rank], Bs[rank], reduce_op, dim, group)
    assert calls[who][SCATTER] == 1
    total = sum(map(product, As, Bs)) / (ranks if reduce_op == "avg" else 1)
    assert_same(C, total.chunk(ranks, dim)[rank])
    assert C.is_contiguous()


@pytest.fixture
def deterministic():
    """Which also fills every new tensor with NaN."""
    torch.use_deterministic_algorithms(True, warn_only=True)
    yield
    torch.use_deterministic_algorithms(False)


@pytest.mark.usefixtures("deterministic")
@pytest.mark.parametrize("dim", [0, 1, 2])
@pytest.mark.parametrize("dtype", [torch.float32, torch.bfloat16])
def test_what_pytorchs_own_tests_ask(group, device, rank, ranks, dim, dtype):
    """On fractions, and called by keyword, the operators match their reference forms."""
    reference = dist._symmetric_memory
    torch.manual_seed(rank)
    A, *Bs = (torch.rand(s).to(device, dtype) for s in [(8, 64, 32), (32, 16), (32, 16), (32, 16)])
    shard = A.chunk(ranks, dim)[rank].contiguous()
    gather = {"gather_dim": dim, "group_name": group}
    scatter = {"reduce_op": "avg", "scatter_dim": dim, "group_name": group}

    def results(all_gather_matmul, matmul_reduce_scatter):
        whole, Cs = all_gather_matmul(shard, Bs, **gather)
        return [whole, *Cs, matmul_reduce_scatter(A, Bs[0], **scatter)]

    actual = results(ops.fused_all_gather_matmul, ops.fused_matmul_reduce_scatter)
    expected = results(
        reference._fused_all_gather_matmul_fallback, reference._fused_matmul_reduce_scatter_fallback
    )
    torch.testing.assert_close(actual, expected, check_stride=True)


@pytest.mark.parametrize(("m", "n", "k"), [(0, 4, 4), (4, 0, 4), (4, 4, 0)])
def test_empty_matrices(draw, ranks, m, n, k):
    A, B, group = draw(m, k), draw(k, n), dist.group.WORLD.group_name
    assert_same(ops.fused_all_gather_matmul(A, [B], 0, group)[1], [product(A, B).repeat(ranks, 1)])
    C = ops.fused_matmul_reduce_scatter(A, B, "sum", 0, group)
    assert_same(C, A.new_zeros(m // ranks, n))


def test_autocast_changes_no_product(group, draw, device):
    A = draw(4, 4, dtype=torch.float32)
    with torch.autocast(device.type, torch.bfloat16):
        assert ops.fused_matmul_reduce_scatter(A, A, "sum", 0, group).dtype == torch.float32


@pytest.fixture
def fp8(device):
    if device.type == "cuda" and (torch.version.hip or torch.cuda.get_device_capability() < (8, 9)):
        pytest.skip("the GPU has no float8_e4m3fn")
    return torch.float8_e4m3fn


@pytest.mark.parametrize("dim", [0, 1])
@pytest.mark.parametrize("mode", ["tensor", "sharded rows", "all rows"])
def test_all_gather_scaled_matmul(draw, counted, fp8, rank, ranks, dim, mode):
    A, B = draw(8, 16, 32), draw(16, 32).t()
    A_scale, B_scale = (2 ** draw(*shape, dtype=torch.float32) for shape in [(8, 16, 1), (1, 16)])
    if mode == "tensor":
        A_scale, B_scale = A_scale[0, 0, 0].clone(), B_scale[0, 0].clone()
    given = A_scale.chunk(ranks, dim)[rank] if mode == "sharded rows" else A_scale
    operands = A.to(fp8).chunk(ranks, dim)[rank], [B.to(fp8)], given, [B_scale]
    with counted() as calls:
        whole, Cs = ops.fused_all_gather_scaled_matmul(
            *operands, dim, dist.group.WORLD.group_name, [None], [None], [torch.bfloat16], [False]
        )
    assert calls == {"ferry": {"fused_all_gather_scaled_matmul": 1}, "pytorch": {}}
    assert_same([whole.to(A), *Cs], [A, (product(A, B) * A_scale * B_scale).to(A)])


@pytest.mark.parametrize("dim", [0, 1])
@pytest.mark.parametrize(("dtype", "who"), [TYPES[0], TYPES[2]])
def test_scaled_matmul_reduce_scatter(draw, counted, fp8, rank, ranks, dim, dtype, who):
    As, B, scale = draw(ranks, 8, 16, 32), draw(16, 32).t(), 2 ** draw(dtype=torch.float32)
    operands = As[rank].to(fp8), B.to(fp8), scale, scale
    args = *operands, "sum", dim, dim, dist.group.WORLD.group_name, [8, 16, 16]
    with counted() as calls:
        C = ops.fused_scaled_matmul_reduce_scatter(*args, out_dtype=dtype)
    assert calls[who]["fused_scaled_matmul_reduce_scatter"] == 1
    assert_same(C, (product(As.sum(0), B) * scale**2).chunk(ranks, dim)[rank].to(dtype))
    assert (
        C.stride()
        == on_meta(ops.fused_scaled_matmul_reduce_scatter, *args, None, None, dtype).stride()
    )


@pytest.mark.parametrize("reduce_op", ["sum", "avg"])
def test_a_scaled_bias_is_added_by_every_rank_as_in_pytorch(
    draw, counted, fp8, rank, ranks, reduce_op
):
    A, B = draw(ranks, 16, 16)[rank].to(fp8), draw(16, 16).to(fp8).t()
    scale, bias = (
        2 ** draw(ranks, dtype=torch.float32)[rank],
        draw(ranks, 16, dtype=torch.float16)[rank],
    )
    args = A, B, scale, scale, reduce_op, 0, 0, dist.group.WORLD.group_name, [16, 16], bias, None
    with counted() as calls:
        C = ops.fused_scaled_matmul_reduce_scatter(*args, torch.float16)
    assert calls["ferry"]["fused_scaled_matmul_reduce_scatter"] == 1
    right = dist._symmetric_memory._fused_scaled_matmul_reduce_scatter_fallback(
        *args, torch.float16
    )
    torch.testing.assert_close(C, right)


def test_a_group_that_spans_machines_is_left_to_pytorch(draw, counted, monkeypatch, rank, ranks):
    monkeypatch.setattr(survey, "machine", lambda: (f"boot {rank == 0}", 0))
    A, group = draw(ranks, 4).cpu(), dist.new_group(backend="gloo").group_name
    with counted() as calls:
        C = ops.fused_matmul_reduce_scatter(A, A.t(), "sum", 0, group)
    assert calls == {"ferry": {}, "pytorch": {SCATTER: 1}}
    assert_same(C, product(A, A.t())[rank, None] * ranks)


def test_only_the_async_tp_pass_is_told_that_every_group_has_symmetric_memory():
    assert not dist._symmetric_memory.is_symm_mem_enabled_for_group(dist.group.WORLD.group_name)
    assert dist.is_nccl_available() == dist.distributed_c10d.is_nccl_available()


class Mlp(nn.Module):
    def __init__(self, draw):
        super().__init__()
        self.up, self.down = nn.Linear(8, 16, bias=False), nn.Linear(16, 8, bias=False)
        self.up.weight.data, self.down.weight.data = draw(16, 8).sign(), draw(8, 16).sign()

    def forward(self, x):
        return self.down(self.up(x).relu())


def test_a_compiled_dtensor_mlp_reaches_ferry_in_both_passes(draw, counted, device, rank, ranks):
    whole, sharded = Mlp(draw), Mlp(draw)
    sharded.load_state_dict(whole.state_dict())
    plan = {
        "up": ColwiseParallel(input_layouts=Shard(0)),
        "down": RowwiseParallel(output_layouts=Shard(0)),
    }
    parallelize_module(sharded, DeviceMesh(device.type, range(ranks)), plan, src_data_rank=None)
    x, gradient = draw(3 * ranks, 8).requires_grad_(), draw(3 * ranks, 8)
    part = x.detach().chunk(ranks)[rank].clone().requires_grad_()

    with config.patch(_micro_pipeline_tp=True), counted() as calls:
        y = torch.compile(sharded, fullgraph=True)(part)
        y.backward(gradient.chunk(ranks)[rank])
    assert calls == {"ferry": {GATHER: 2, SCATTER: 2}, "pytorch": {}}

    whole(x).backward(gradient)
    assert_same([y, part.grad], [each.chunk(ranks)[rank] for each in (whole(x), x.grad)])
    assert_same(
        [each.grad.full_tensor() for each in sharded.parameters()],
        [each.grad for each in whole.parameters()],
    )
