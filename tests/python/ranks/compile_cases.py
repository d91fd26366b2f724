import pytest
import torch
from parts import assert_same, expect_fault, own, product, uneven
from torch._functorch.partitioners import default_partition, min_cut_rematerialization_partition
from training import compile_apart, compiled, gated_block, trained

# Those that make a call.
OPERATORS = sorted(set(torch.ops.ferry) - {"keep", "no_gradient"})


def chain(world):
    """All nine operations, each of the result before, with no arithmetic of PyTorch's."""

    def run(a, square, wide):
        x = world.gemm_rs(world.ag_gemm(a, square), square)
        x = world.gemm_ar(world.ag_gemm_k(world.gemm_ag(x, square), wide), square)
        x = world.all_to_all(world.all_reduce(x))
        return world.all_gather(world.reduce_scatter(x))

    return run


def operands(world, draw, rows):
    mine = draw(world.ranks, rows, 16)[world.rank].clone()
    return mine, draw(16, 16), draw(16, 16 * world.ranks)


def test_one_graph_serves_every_m(world, draw):
    run = torch.compile(chain(world), fullgraph=True, dynamic=True)
    for rows in (5, 9, 70):
        args = operands(world, draw, rows)
        with torch.compiler.set_stance("default" if rows == 5 else "fail_on_recompile"):
            assert_same(run(*args), chain(world)(*args))


def test_a_call_is_kept_where_its_result_is_unused(world, draw):
    def run(x):
        total = world.all_reduce(x)
        return total if world.rank == 0 else x

    x = draw(8)
    assert_same(torch.compile(run, fullgraph=True)(x), x * (world.ranks if world.rank == 0 else 1))


def test_calls_keep_their_order_where_ranks_use_the_results_in_another(world, draw):
    def run(x, y, square):
        u, v = world.all_reduce(x), world.all_reduce(y)
        if world.rank == 0:
            return u @ square, v @ square
        later = v @ square
        return u @ square, later

    args = [draw(8, 8, dtype=torch.float32) for _ in range(3)]
    assert_same(torch.compile(run, fullgraph=True)(*args), run(*args))


@pytest.mark.parametrize("heap", [False, True])
def test_calls_with_out_keep_their_order(world, draw, heap):
    def run(x, y):
        world.all_reduce(x, out=x)
        world.all_reduce(y[:3], out=y[:3])

    values = draw(2, 6, dtype=torch.float32)
    x, y = (world.empty(6, v.dtype).copy_(v) if heap else v.clone() for v in values)
    compile_apart(world, run)(x, y)
    values[0] *= world.ranks
    values[1, :3] *= world.ranks
    assert_same(torch.stack([x, y]), values)


def test_inductor_lets_peers_write_to_the_heap(world, draw):
    """Had a rank that compiles passed a copy, the others would meet a mismatch."""

    def run(a, b, first, second):
        world.gemm_ag(a, b, out=first)
        world.gemm_ag(a, b, out=second)

    a, b = draw(world.ranks, 3, 8), draw(4, 8)
    outs = [world.empty((3 * world.ranks, 4), a.dtype) for _ in range(2)]
    (torch.compile(run, fullgraph=True) if world.rank == 0 else run)(a[world.rank], b, *outs)
    assert_same(outs, [product(a.flatten(0, 1), b)] * 2)


def test_no_call_is_moved_merged_or_made_by_the_tracer(world, new_world, draw):
    def run(x, y, z):
        world.all_reduce(x)
        first, again = world.all_reduce(y), world.all_reduce(y)
        elsewhere = other.all_reduce(x)
        world.all_reduce(z, out=z)
        world.all_gather(x[:0])
        one = world.all_reduce(torch.tensor([1.0], device=x.device))
        return first + again + one, elsewhere, world.all_reduce(x)

    x, y, z = draw(3, 8, dtype=torch.float32)
    n, out = world.ranks, z.clone()
    with new_world() as other:
        results = compile_apart(world, run)(x.clone(), y.clone(), out)
        assert_same((*results, out), ((2 * y + 1) * n, x * n, x * n, z * n))


@pytest.mark.parametrize(
    ("partition", "dynamic"),
    [(min_cut_rematerialization_partition, True), (default_partition, False)],
)
def test_the_backward_pass_keeps_its_order(world, draw, partition, dynamic):
    block, leaves = gated_block(world, draw, uneven(world, 7))
    run = compile_apart(world, block, partition, dynamic=dynamic)
    assert_same(trained(run, leaves), trained(block, leaves))


def test_inductors_backward_pass_keeps_its_order(world, draw):
    """PyTorch's arithmetic is left out, as compiling it for the CPU takes long."""
    counts = uneven(world, 7)

    def run(x, y, gate, up):
        return world.ag_gemm(x, gate, m_counts=counts), world.ag_gemm(y, up, m_counts=counts)

    shards = [own(world, draw(7, 8), counts).clone() for _ in range(2)]
    leaves = [leaf.requires_grad_() for leaf in (*shards, draw(8, 8), draw(8, 8))]
    compiled_on_two = compiled(run, "inductor") if world.rank < 2 else run
    dys = list(draw(2, 7, 8))
    assert_same(*(torch.autograd.grad(f(*leaves), leaves, dys) for f in (compiled_on_two, run)))


@pytest.mark.parametrize("needed", [True, False])
def test_calls_in_a_programs_own_backward_pass(world, draw, needed):
    class Replicate(torch.autograd.Function):
        @staticmethod
        def forward(ctx, x):
            ctx.save_for_backward(x)
            return x.clone()

        @staticmethod
        def backward(ctx, gradient):
            world.all_reduce(ctx.saved_tensors[0])  # it needs no gradient, and nothing needs it
            return world.all_reduce(gradient) if needed else gradient

    def run(x, y):
        return Replicate.apply(x) + Replicate.apply(y) * 2

    leaves = [draw(8).requires_grad_(), draw(8).requires_grad_()]
    assert_same(trained(compile_apart(world, run), leaves), trained(run, leaves))


def test_nested_regions_keep_their_order(world, draw):
    @torch.compiler.nested_compile_region
    def region(x):
        return world.all_reduce(x) + 1

    def run(x, y):
        return region(x), world.all_reduce(y), region(y)

    x, y = draw(8), draw(8)
    n = world.ranks
    assert_same(compile_apart(world, run)(x, y), (x * n + 1, y * n, y * n + 1))


def test_a_call_that_cannot_be_ordered_is_not_compiled(solo, draw):
    def run(x):
        return torch.cond(x.sum() > 0, lambda x: solo.all_reduce(x), lambda x: x.clone(), (x,))

    with pytest.raises(RuntimeError, match="cannot keep Ferry's calls in order"):
        compiled(run)(draw(8))


REFUSALS = {
    "by the operator": (lambda world, x: world.all_reduce(x.long()), "Ferry sums"),
    "by the schema": (lambda world, x: world.all_reduce([x]), "Expected a value of type"),
    "by the method": (lambda world, x: world.all_to_all(x, counts=[]), "counts must be"),
}


@pytest.mark.parametrize("fullgraph", [False, True])
@pytest.mark.parametrize("kind", REFUSALS)
def test_a_refusal_in_the_compiler_counts_once(world, draw, kind, fullgraph):
    """Or the next call would be a mismatch with the ranks that are refused in eager mode."""
    torch.compiler.reset()
    (run, message), x = REFUSALS[kind], draw(8)
    if world.rank == 0:
        run = torch.compile(run, fullgraph=fullgraph, backend="eager")
    with pytest.raises((TypeError, ValueError, RuntimeError), match=message):
        run(world, x)
    assert_same(world.all_reduce(x), x * world.ranks)


def test_a_refusal_in_one_ranks_compiler_is_a_mismatch(new_world, draw):
    with new_world() as world:
        if world.rank == 0:
            with pytest.raises(RuntimeError, match="Ferry sums"):
                compiled(lambda x: world.all_reduce(x))(draw(8).long())
        expect_fault(world, "mismatch", "skipped", lambda: world.all_reduce(draw(8)))


def test_out_is_written(world, draw):
    def run(a, b, c):
        world.gemm_ag(a, b, out=c)
        world.all_reduce(c, out=c)

    a, b = draw(world.ranks, 3, 8), draw(4, 8)
    c = world.empty((3 * world.ranks, 4), a.dtype)
    torch.compile(run, fullgraph=True, backend="aot_eager")(a[world.rank], b, c)
    assert_same(c, product(a.flatten(0, 1), b) * world.ranks)


@pytest.mark.parametrize("name", OPERATORS)
def test_schemas_and_fakes_agree_with_the_operators(solo, draw, name):
    operator = getattr(torch.ops.ferry, name).default
    values = {"world": solo.name, "a": draw(6, 8), "b": draw(4, 8), "bias": draw(4)}
    values |= {
        "input": draw(6, 4),
        "out": draw(6, 4),
        "A": draw(2, 6, 8),
        "B": draw(8, 4),
        "gradient": False,
        "dim": 1,
    }
    values |= {"gate": draw(4, 8), "up": draw(4, 8)} | {f"B{i}": draw(8, i) for i in (1, 2, 3)}
    values |= {"x": draw(6, 4), "residual": draw(6, 4), "weight": draw(4), "eps": 1e-6}
    values |= {"unit_offset": True, "quantize": torch.float8_e4m3fn}
    checks = ["test_schema", "test_faketensor"]
    if name.startswith("scaled_"):
        checks.remove("test_schema")  # which cannot compare FP8 tensors
        if solo.device.type == "cuda":
            pytest.skip("GPUs differ in their FP8 types")
        values |= {"out_dtype": torch.bfloat16, "fast_accumulation": False}
        values["a"] = values["a"].to(torch.float8_e4m3fn)
        for each in ("", 1, 2, 3):
            values[f"b{each}"] = draw(4, 8).to(torch.float8_e4m3fn)
            values[f"b{each}_scale"] = draw(4, 1, dtype=torch.float32)
        values["a_scale"] = draw(6, 1, dtype=torch.float32)
    args = [values.get(each.name) for each in operator._schema.arguments if not each.kwarg_only]
    torch.library.opcheck(operator, args, test_utils=checks)
