"""FP8 operands, against float64 products of the values that they stand for."""

import inspect

import pytest
import torch
import torch.distributed as dist
import torch.distributed._symmetric_memory
from gradient_cases import Calls
from parts import assert_same, expect_fault, own
from torch.nn.functional import silu
from torch.testing import assert_close
from training import compile_apart, compiled

import ferry

BLOCK = 128
# Along which dimension the ranks split A, B and C.
SPLITS = {
    "ag_gemm": "mnn",
    "ag_gemm_k": "k--",
    "gemm_ag": "m--",
    "gemm_rs": "kkm",
    "gemm_ar": "kk-",
    "gemm_a2a": "m-n",
    "a2a_gemm": "k-m",
}


@pytest.fixture(scope="module")
def fp8(device):
    if device.type == "cpu":
        return torch.float8_e4m3fn
    name = getattr(torch.cuda.get_device_properties(device), "gcnArchName", "")
    if "gfx90a" in name or (not torch.version.hip and torch.cuda.get_device_capability() < (8, 9)):
        pytest.skip("the GPU has no FP8")
    return torch.float8_e4m3fnuz if "gfx942" in name else torch.float8_e4m3fn


def part(world, matrix, rows, columns):
    """This rank's, where a dimension has counts."""
    for dim, counts in enumerate((rows, columns)):
        matrix = matrix if counts is None else own(world, matrix, counts, dim)
    return matrix


def operand(world, draw, dtype, size, counts, mode, height):
    """All ranks' values in float64, and this rank's bits and scales.

    A scale is a power of two. Each rank has its own, even for a tensor, unless all hold the matrix.
    """
    values = draw(*size, dtype=torch.float64)
    meant, mine = torch.empty_like(values), None
    dim = next((dim for dim, each in enumerate(counts) if each is not None), None)
    lengths = [size[0]] if dim is None else counts[dim]
    pairs = zip(values.split(lengths, dim or 0), meant.split(lengths, dim or 0), strict=True)
    for rank, (bits, scaled) in enumerate(pairs):
        rows, columns = bits.shape
        covers = {"tensor": (max(rows, 1), max(columns, 1)), "rows": (1, max(columns, 1))}
        tall, wide = covers.get(mode, (height, BLOCK))
        down = 1 if mode == "tensor" else -(-rows // tall)
        across = -(-columns // wide) if mode == "blocks" else 1
        scale = 2 ** (draw(down, across, dtype=torch.float32) - 2)
        scaled.copy_(
            bits * scale.repeat_interleave(tall, 0).repeat_interleave(wide, 1)[:rows, :columns]
        )
        if dim is None or rank == world.rank:
            mine = bits.to(dtype).contiguous(), scale
    return meant, *mine


def problem(world, draw, dtype, name, modes, counts):
    """The operands' values, and the arguments of this rank's call."""
    of_a, of_b, _ = SPLITS[name]
    m, n, k = (sum(counts[each]) for each in "mnk")

    def split(kind, rows):
        return [counts[each] if each == kind else None for each in (rows, "k")]

    A, a, a_scale = operand(world, draw, dtype, (m, k), split(of_a, "m"), modes[0], 1)
    B, b, b_scale = operand(world, draw, dtype, (n, k), split(of_b, "n"), modes[1], BLOCK)
    options = {f"{each}_counts": counts[each] for each in "mnk" if each in SPLITS[name]}
    return A, B, (a, b), options | {"a_scale": a_scale, "b_scale": b_scale}


def assert_near(found, expected, ranks=1):
    """Each rank's product is rounded."""
    eps = torch.finfo(found.dtype).eps
    atol = eps * ranks * expected.abs().max().item() if ranks > 1 and expected.numel() else 1e-3
    assert_close(found.double(), expected, rtol=eps, atol=atol)


def check(world, draw, dtype, name, modes, counts, wrap=lambda method: method, **more):
    A, B, args, options = problem(world, draw, dtype, name, modes, counts)
    method = getattr(world, name)
    found = wrap(lambda *args, **options: method(*args, **options))(*args, **options, **more)
    assert found.dtype == more.get("out_dtype", torch.bfloat16)
    of_c = SPLITS[name][2]
    expected = part(world, A @ B.t(), *(counts[each] if each == of_c else None for each in "mn"))
    assert_near(found, expected, world.ranks if SPLITS[name][1] == "k" else 1)


def counts_of(world, m=(5, 0, 2), n=(256, 0, 136), k=(256, 256, 140)):
    """The last rank has the last count, and the second has the middle one."""
    given = {"m": m, "n": n, "k": k}
    return {name: [c[0], *[c[1]] * (world.ranks - 2), c[2]] for name, c in given.items()}


@pytest.mark.parametrize("name", SPLITS)
@pytest.mark.parametrize(
    "modes", [("tensor", "tensor"), ("rows", "rows"), ("blocks", "blocks"), ("rows", "blocks")]
)
def test_every_method_in_every_mode(world, draw, fp8, name, modes):
    check(world, draw, fp8, name, modes, counts_of(world))


@pytest.mark.parametrize("name", ["ag_gemm", "gemm_rs", "a2a_gemm"])
@pytest.mark.parametrize("mode", ["tensor", "rows", "blocks"])
@pytest.mark.parametrize("k", [(256, 0, 16), (0, 0, 128)])
def test_a_shape_that_suits_two_modes_on_some_ranks(world, draw, fp8, name, mode, k):
    for n in ((256, 0, 1), (128, 128, 8), (0, 0, 1)):
        check(world, draw, fp8, name, (mode, mode), counts_of(world, (1, 0, 3), n, k))


def test_options_and_strides(world, draw, fp8):
    counts = counts_of(world)
    check(world, draw, fp8, "gemm_ar", ("rows", "tensor"), counts, out_dtype=torch.float16)
    check(world, draw, fp8, "ag_gemm", ("tensor", "rows"), counts, fast_accumulation=True)

    A, B, (a, b), options = problem(world, draw, fp8, "ag_gemm", ("blocks", "blocks"), counts)
    options["a_scale"] = options["a_scale"].t().contiguous().t()
    bias = draw(B.shape[0], dtype=torch.float16)
    for _ in range(2):
        c, whole = world.ag_gemm(a, b, own(world, bias, counts["n"]), return_a=True, **options)
        assert_near(c, own(world, A @ B.t() + bias, counts["n"], 1))
        assert (c.dtype, whole.dtype) == (bias.dtype, fp8)
        assert_same(own(world, whole, counts["m"]).float(), a.float())
    assert "cost model" in world.explain("ag_gemm", a, b, **options)

    A, B, args, options = problem(world, draw, fp8, "gemm_ag", ("rows", "blocks"), counts)
    options["b_scale"] = options["b_scale"].fill_(0.25)[0, 0].expand_as(options["b_scale"])
    out = world.empty((A.shape[0], B.shape[0]), torch.float16)
    assert world.gemm_ag(*args, out=out, **options) is out
    assert_near(out, A @ args[1].double().t() / 4)


@pytest.mark.parametrize("mode", ["tensor", "rows", "blocks"])
def test_swiglu(world, draw, fp8, mode):
    counts = counts_of(world)
    A, G, (a, gate), options = problem(world, draw, fp8, "ag_gemm", (mode, mode), counts)
    U, up, up_scale = operand(world, draw, fp8, G.shape, (counts["n"], None), mode, BLOCK)
    options["b_scale"] = options["b_scale"], up_scale
    expected = own(world, silu(A @ G.t()) * (A @ U.t()), counts["n"], 1)
    assert_near(world.ag_gemm_swiglu(a, gate, up, **options), expected)


@pytest.mark.parametrize("quantize", [False, True])
def test_gemm_ar_with_a_norm(world, draw, fp8, quantize):
    _, B, args, options = problem(world, draw, fp8, "gemm_ar", ("rows", "rows"), counts_of(world))
    sums = world.gemm_ar(*args, **options)
    norm = draw(*sums.shape), draw(B.shape[0]), 1e-6
    kind = {"quantize": fp8 if quantize else None}
    expected = world.all_reduce_rmsnorm(sums if world.rank == 0 else sums * 0, *norm, **kind)
    found = world.gemm_ar_rmsnorm(*args, *norm, **options, **kind)
    assert_same([each.float() for each in found], [each.float() for each in expected])


@pytest.mark.parametrize(("name", "mode"), [("ag_gemm", "rows"), ("gemm_rs", "blocks")])
def test_under_the_compiler(world, draw, fp8, name, mode):
    def wrap(call):
        return compile_apart(world, call, dynamic=True)

    check(world, draw, fp8, name, (mode, mode), counts_of(world), wrap, out_dtype=torch.float16)


def test_a_graph_replays_with_new_scales(world, draw, fp8):
    if world.device.type != "cuda":
        pytest.skip("graphs are for GPUs")
    counts = counts_of(world)
    A, B, args, options = problem(world, draw, fp8, "ag_gemm", ("rows", "rows"), counts)
    world.ag_gemm(*args, **options)
    graph = torch.cuda.CUDAGraph()
    with torch.cuda.graph(graph):
        c = world.ag_gemm(*args, **options)
    options["a_scale"] *= 2
    graph.replay()
    assert_near(c, own(world, 2 * A @ B.t(), counts["n"], 1))


def test_ranks_with_other_modes_are_a_mismatch(new_world, draw, fp8):
    a, scale = draw(4, 16).to(fp8), draw(4, 1, dtype=torch.float32)
    with new_world() as world:
        options = {"a_scale": scale if world.rank else scale[0], "b_scale": scale}
        expect_fault(world, "mismatch", "rank", lambda: world.ag_gemm(a, a, **options))


def test_a_split_that_cuts_a_block_is_refused(world, draw, fp8):
    a, scale = draw(4, 200).to(fp8), draw(4, 2, dtype=torch.float32)
    with pytest.raises(ValueError, match="cuts a block"):
        world.gemm_ar(a, a, a_scale=scale, b_scale=scale[0, 0])


def test_refusals_name_the_argument(solo, draw, fp8):
    wide, scale = draw(4, 256), draw(4, 1, dtype=torch.float32)
    a, both = wide.to(fp8), {"a_scale": scale, "b_scale": scale}
    other = torch.float8_e4m3fnuz if fp8 == torch.float8_e4m3fn else torch.float8_e4m3fn
    for args, options, kind, message in [
        ((a, a), {}, TypeError, "FP8 with scales"),
        ((a, a), {"a_scale": scale}, TypeError, "must be given together"),
        ((wide, a), both, TypeError, "^a is torch.bfloat16, but has scales"),
        ((a, wide), both, TypeError, "^b is torch.bfloat16, but has scales"),
        ((wide, wide), {"out_dtype": torch.float16}, TypeError, "without scales"),
        ((a, a), both | {"out_dtype": torch.float32}, TypeError, "^out_dtype is torch.float32"),
        ((a, a, wide[0, :4]), both | {"out_dtype": torch.float16}, TypeError, "^bias is"),
        ((a, a, wide[0, :4].float()), both, TypeError, "^bias is torch.float32"),
        ((a, a), both | {"a_scale": 1.0}, TypeError, "must be a tensor, not float"),
        ((a, a[:2]), both | {"b_scale": scale[:2].t()}, ValueError, "for rows or for blocks"),
        ((a, a), both | {"a_scale": scale.double()}, TypeError, "^a_scale is torch.float64"),
        ((a, a), both | {"b_scale": scale.t()}, ValueError, r"\(4, 1\) for rows, or \(1, 2\) for"),
        ((a, a.t().contiguous().t()), both, ValueError, "^b has the strides"),
        ((a, a.view(other)), both, ValueError, "e4m3fnuz"),
        ((a, a), both | {"scale": scale}, TypeError, "'scale'"),
    ]:
        with pytest.raises(kind, match=message):
            solo.ag_gemm(*args, **options)
    with pytest.raises(ValueError, match="one mode"):
        solo.ag_gemm_swiglu(a, a, a, a_scale=scale, b_scale=(scale, scale[0]))
    c = solo.ag_gemm(a, a, a_scale=scale, b_scale=scale.clone().requires_grad_())
    with pytest.raises(NotImplementedError, match="operands are FP8"):
        c.sum().backward()


# The stand-ins.


@pytest.fixture
def group(device):
    return dist.group.WORLD.group_name


@pytest.mark.parametrize(
    "name", ["fused_all_gather_scaled_matmul", "fused_scaled_matmul_reduce_scatter"]
)
def test_signatures(name):
    ours = inspect.signature(getattr(ferry, name)).parameters.values()
    theirs = getattr(torch.ops.symm_mem, name).default._schema.arguments
    assert [(p.name, None if p.default is p.empty else p.default) for p in ours] == [
        (a.name, a.default_value) for a in theirs
    ]


def powers(draw, *shape):
    return 2 ** draw(*shape, dtype=torch.float32)


@pytest.mark.parametrize("dim", [0, 1, 2])
@pytest.mark.parametrize("mode", ["tensor", "sharded rows", "all rows"])
def test_all_gather_scaled_matmul(group, draw, fp8, dim, mode):
    rank, ranks = dist.get_rank(), dist.get_world_size()
    A = draw(ranks, 2 * ranks, 16 * ranks)
    A_scale = powers(draw) if mode == "tensor" else powers(draw, *A.shape[:-1], 1)
    given = A_scale.chunk(ranks, dim)[rank] if mode == "sharded rows" and dim < 2 else A_scale
    # The first two share a launch. The third has another mode, and the fourth another type.
    Bs = [draw(n, 16 * ranks).t() for n in (8, 3, 16)] + [draw(16 * ranks, 5)]
    B_scales = [powers(draw, 1, 8), powers(draw, 1, 3), powers(draw), powers(draw, 1, 1)]
    biases, types = [None, draw(3), draw(16), None], [*[torch.bfloat16] * 3, torch.float16]
    operands = A.to(fp8).chunk(ranks, dim)[rank], [B.to(fp8) for B in Bs], given, B_scales
    with Calls() as calls:
        whole, Cs = ferry.fused_all_gather_scaled_matmul(
            *operands, dim, group, biases, [None] * 4, types, [False] * 4
        )
    assert len(calls.names) == 3
    assert_same(whole.to(A), A)
    for C, B, B_scale, bias, dtype in zip(Cs, Bs, B_scales, biases, types, strict=True):
        right = A.double() @ B.double() * A_scale * B_scale + (0 if bias is None else bias)
        assert_same(C, right.to(dtype))


@pytest.mark.parametrize("reduce_op", ["sum", "avg"])
@pytest.mark.parametrize(("dim", "flat"), [(0, False), (1, False), (1, True)])
def test_scaled_matmul_reduce_scatter_adds_each_ranks_bias(group, draw, fp8, dim, flat, reduce_op):
    rank, ranks = dist.get_rank(), dist.get_world_size()
    As, Bs = draw(ranks, ranks, 2 * ranks, 16), draw(ranks, 8, 16)
    A_scales, B_scales = powers(draw, *As.shape[:-1], 1), powers(draw, ranks, 1, 8)
    biases = draw(ranks, 8, dtype=torch.float16) * 16
    biases[1] = 0  # that rank gives none
    A, A_scale = (each[rank].flatten(0, 1) if flat else each[rank] for each in (As, A_scales))
    operands = A.to(fp8), Bs[rank].to(fp8).t(), A_scale, B_scales[rank]
    places = dim, 0 if flat else dim, group, [ranks, 2 * ranks, 8]
    C = ferry.fused_scaled_matmul_reduce_scatter(
        *operands, reduce_op, *places, None if rank == 1 else biases[rank], None, torch.float16
    )
    parts = zip(As.double(), Bs.double(), A_scales, B_scales, biases, strict=True)
    total = sum(a @ b.t() * a_scale * b_scale + bias for a, b, a_scale, b_scale, bias in parts)
    assert_near(C, (total / (ranks if reduce_op == "avg" else 1)).chunk(ranks, dim)[rank], ranks)
    assert C.is_contiguous()


def test_the_stand_ins_compile(group, draw, fp8):
    def mlp(x, scale, up, down):
        _, (h,) = ferry.fused_all_gather_scaled_matmul(
            x, [up.t()], scale, [scale], 1, group, [None], [None], [torch.bfloat16], [False]
        )
        return ferry.fused_scaled_matmul_reduce_scatter(
            h.to(fp8), down.t(), scale, scale, "avg", 1, 1, group, None, out_dtype=torch.bfloat16
        )

    args = draw(2, 3, 16).to(fp8), powers(draw) / 4, draw(16, 16).to(fp8), draw(8, 16).to(fp8)
    assert_same(compiled(mlp, dynamic=True)(*args), mlp(*args))


def test_the_stand_ins_refusals(solo_group, draw, fp8):
    A, one, group = draw(4, 4).to(fp8), powers(draw), solo_group.group_name

    def gather(A=A, A_scale=one, B_scale=one, out_dtypes=(torch.bfloat16,), result_scale=None):
        ferry.fused_all_gather_scaled_matmul(
            A, [A], A_scale, [B_scale], 0, group, [None], [result_scale], out_dtypes, [False]
        )

    for options, kind, message in [
        ({"A": A.bfloat16()}, TypeError, "^A is torch.bfloat16"),
        ({"A_scale": powers(draw, 3, 1)}, ValueError, "^A_scale has the shape"),
        ({"B_scale": powers(draw, 1, 3)}, ValueError, r"B_scales\[0\] has the shape"),
        ({"out_dtypes": [None]}, TypeError, r"^out_dtypes\[0\] is None"),
        ({"result_scale": one}, TypeError, "no result scale"),
        ({"out_dtypes": []}, ValueError, "^out_dtypes has 0 entries"),
    ]:
        with pytest.raises(kind, match=message):
            gather(**options)
    with pytest.raises(ValueError, match="last dimension"):
        ferry.fused_scaled_matmul_reduce_scatter(A, A, one, one, "sum", 1, 1, group, None)
