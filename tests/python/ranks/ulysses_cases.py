"""The two halves of Ulysses sequence parallelism, against float64 on the unsharded matrices."""

import os

import pytest
import torch
from parts import assert_same, expect_fault, own, uneven
from training import compile_apart, compiled

M, N, K = 13, 10, 22  # which three ranks do not divide
NAMES = ["gemm_a2a", "a2a_gemm"]
needs_gpu = pytest.mark.skipif(os.environ["FERRY_TEST_DEVICE"] == "cpu", reason="needs a GPU")


class Case:
    """A rank's arguments, and its parts of the right result and gradients.

    With "default" shards the call has no counts, so only what A is split along is divisible.
    """

    def __init__(self, world, draw, name, shards="uneven", dtype=torch.bfloat16, m=M):
        n, k = N, K
        if shards == "default":
            m, k = (m * world.ranks, k) if name == "gemm_a2a" else (m, k * world.ranks)
        cut = (lambda total: uneven(world, total)) if shards == "uneven" else world.split
        if name == "gemm_a2a":
            counts = {"m_counts": cut(m), "n_counts": cut(n)[::-1] if shards != "default" else None}
            of_a, of_c = (cut(m), 0), (counts["n_counts"] or cut(n), 1)
        else:
            counts = {"m_counts": cut(m), "k_counts": cut(k)[::-1]}
            of_a, of_c = (counts["k_counts"], 1), (cut(m), 0)
        self.method = getattr(world, name)
        self.counts = {} if shards == "default" else counts

        a, b, bias = (draw(*shape).double().requires_grad_() for shape in ((m, k), (n, k), (n,)))
        c, dc = a @ b.t() + bias, draw(m, n).double()
        (da,) = torch.autograd.grad(c, a, dc, retain_graph=True)
        rows = cut(m)
        db, dbias = torch.autograd.grad(own(world, c, rows), (b, bias), own(world, dc, rows))

        def rounded(*tensors):
            return [tensor.detach().to(dtype).contiguous() for tensor in tensors]

        self.args = rounded(own(world, a, *of_a), b, bias)
        self.c, self.dc = rounded(own(world, c, *of_c), own(world, dc, *of_c))
        self.gradients = rounded(own(world, da, *of_a), db, dbias)

    def leaves(self):
        return [arg.requires_grad_() for arg in self.args]

    def run(self, *args, **options):
        return self.method(*args, **self.counts, **options)

    def step(self, run):
        c = run(*self.leaves())
        return c.detach(), list(torch.autograd.grad(c, self.args, self.dc))


@pytest.mark.parametrize("dtype", [torch.bfloat16, torch.float16])
@pytest.mark.parametrize("shards", ["default", "ragged", "uneven"])
@pytest.mark.parametrize("name", NAMES)
def test_results_and_gradients(world, draw, name, shards, dtype):
    case = Case(world, draw, name, shards, dtype)
    assert_same(case.run(*case.args), case.c)
    assert_same(case.step(case.run), (case.c, case.gradients))


@pytest.mark.parametrize("name", NAMES)
def test_a_world_of_one_rank(solo, draw, name):
    case = Case(solo, draw, name, "default")
    assert_same(case.step(case.run), (case.c, case.gradients))


@pytest.mark.parametrize("m", [0, 1])
@pytest.mark.parametrize("name", NAMES)
def test_fewer_rows_than_ranks(world, draw, name, m):
    case = Case(world, draw, name, "ragged", m=m)
    assert_same(case.step(case.run), (case.c, case.gradients))


@pytest.mark.parametrize("wanted", range(3), ids=["a", "b", "bias"])
@pytest.mark.parametrize("name", NAMES)
def test_one_gradient_alone_of_strided_operands(world, draw, name, wanted):
    case = Case(world, draw, name)
    a, b, bias = case.args
    args = [torch.cat([a, a], 1)[:, : a.shape[1]], b.t().contiguous().t(), bias]
    leaf = args[wanted].requires_grad_()
    assert_same(torch.autograd.grad(case.run(*args), leaf, case.dc)[0], case.gradients[wanted])


@pytest.mark.parametrize("heap", [False, True])
@pytest.mark.parametrize("name", NAMES)
def test_out(world, draw, name, heap):
    case, shape = Case(world, draw, name), (M, N + 6)
    wide = (world.empty(shape, case.c.dtype) if heap else case.c.new_empty(shape)).fill_(7)
    expected, (rows, columns) = wide.clone(), case.c.shape
    expected[:rows, :columns] = case.c
    out = wide[:rows, :columns]
    assert case.run(*case.args, out=out) is out
    assert_same(wide, expected)


@pytest.mark.parametrize(("shards", "dynamic"), [("default", True), ("uneven", False)])
@pytest.mark.parametrize("name", NAMES)
def test_compiled_training(world, draw, name, shards, dynamic):
    case = Case(world, draw, name, shards)
    run = compile_apart(world, lambda *args: case.run(*args), dynamic=dynamic)
    assert_same(case.step(run), (case.c, case.gradients))


def test_one_graph_serves_every_m(world, draw):
    def there_and_back(a, b, square):
        return world.a2a_gemm(world.gemm_a2a(a, b), square)

    def step(function):
        c = function(*leaves)
        return c, torch.autograd.grad(c, leaves, torch.ones_like(c))

    run, width = compiled(there_and_back, dynamic=True), 4 * world.ranks
    for rows in (5, 9, 70):
        leaves = [draw(world.ranks, rows, 8)[world.rank].clone(), draw(width, 8), draw(7, width)]
        leaves = [leaf.requires_grad_() for leaf in leaves]
        with torch.compiler.set_stance("default" if rows == 5 else "fail_on_recompile"):
            assert_same(step(run), step(there_and_back))


# Each takes a world of three ranks and `draw`.
REFUSALS = {
    r"b has the shape \(6, 7\); it must be \(6, 8\)": lambda w, t: w.gemm_a2a(t(2, 8), t(6, 7)),
    r"b has the shape \(6, 8\); it must be \(6, 24\)": lambda w, t: w.a2a_gemm(t(3, 8), t(6, 8)),
    r"bias has the shape \(2,\); it must be \(6,\)": lambda w, t: w.gemm_a2a(
        t(2, 8), t(6, 8), t(2)
    ),
    r"out has the shape \(2, 6\); it must be \(6, 2\)": lambda w, t: w.gemm_a2a(
        t(2, 8), t(6, 8), out=t(2, 6)
    ),
    r"out has the shape \(3, 6\); it must be \(1, 6\)": lambda w, t: w.a2a_gemm(
        t(3, 2), t(6, 6), out=t(3, 6)
    ),
    "is 3, but there are 2 rows in a": lambda w, t: w.gemm_a2a(t(2, 8), t(6, 8), m_counts=[3] * 3),
    "n_counts add up to 3, but there are 6": lambda w, t: w.gemm_a2a(
        t(2, 8), t(6, 8), n_counts=[1] * 3
    ),
    "m_counts add up to 6, but there are 3": lambda w, t: w.a2a_gemm(
        t(3, 2), t(6, 6), m_counts=[2] * 3
    ),
    "k_counts has 2 entries": lambda w, t: w.a2a_gemm(t(3, 2), t(6, 6), k_counts=[2, 4]),
    "a has no columns on any rank": lambda w, t: w.a2a_gemm(t(3, 0), t(6, 0)),
    "it must be a matrix": lambda w, t: w.gemm_a2a(t(2, 2, 8), t(6, 8)),
}


@pytest.mark.parametrize("message", REFUSALS)
def test_bad_shapes_are_refused(world, draw, message):
    with pytest.raises(ValueError, match=message):
        REFUSALS[message](world, draw)
    case = Case(world, draw, "gemm_a2a")
    assert_same(case.run(*case.args), case.c)


def test_unequal_shards_without_counts_are_a_mismatch(new_world, draw):
    with new_world() as world:
        a, b = draw(2 + world.rank, 8), draw(6, 8)
        expect_fault(world, "mismatch", "gemm-a2a", lambda: world.gemm_a2a(a, b))


HEAD, HIDDEN = 8, 24


def attend(qkv):
    """Causal, over the whole sequence. Each head's q, k and v are adjacent columns."""
    length, heads = qkv.shape[0], qkv.shape[1] // (3 * HEAD)
    wide = qkv.to(torch.promote_types(qkv.dtype, torch.float32))
    q, k, v = wide.view(length, heads, 3, HEAD).permute(2, 1, 0, 3)
    future = torch.ones(length, length, dtype=torch.bool, device=qkv.device).triu(1)
    weights = (q @ k.mT / HEAD**0.5).masked_fill(future, -torch.inf).softmax(-1)
    return (weights @ v).transpose(0, 1).flatten(1).to(qkv.dtype).contiguous()


@pytest.mark.parametrize(
    ("tokens", "heads", "compiles"),
    [([7, 7, 7], [2, 2, 2], False), ([12, 0, 5], [0, 3, 2], False), ([6, 6, 5], [2, 2, 1], True)],
)
def test_an_attention_block(world, tokens, heads, compiles):
    def unsharded(x, w_in, b_in, w_out, b_out):
        linear = torch.nn.functional.linear
        return linear(attend(linear(x, w_in, b_in)), w_out, b_out)

    def sharded(x, w_in, b_in, w_out, b_out):
        qkv = world.gemm_a2a(x, w_in, b_in, m_counts=tokens, n_counts=[3 * w for w in widths])
        return world.a2a_gemm(attend(qkv), w_out, b_out, m_counts=tokens, k_counts=widths)

    def step(block, dtype, dy, *args):
        leaves = [arg.to(dtype, copy=True).requires_grad_() for arg in args]
        y = block(*leaves)
        return [y.detach(), *torch.autograd.grad(y, leaves, dy.to(dtype))]

    widths, width = [count * HEAD for count in heads], sum(heads) * HEAD
    shapes = [(sum(tokens), HIDDEN)] * 2 + [(3 * width, HIDDEN), (3 * width,)]
    generator = torch.Generator().manual_seed(2)
    dy, x, *weights = (
        torch.randn(shape, generator=generator).to(world.device, torch.bfloat16)
        for shape in (*shapes, (HIDDEN, width), (HIDDEN,))
    )
    weights = [weight / 4 for weight in weights]
    exact = step(unsharded, torch.float64, dy, x, *weights)
    rounded = step(unsharded, torch.bfloat16, dy, x, *weights)
    block = compile_apart(world, sharded) if compiles else sharded
    mine = step(block, torch.bfloat16, own(world, dy, tokens), own(world, x, tokens), *weights)
    mine[:2] = [world.all_gather(part.contiguous(), counts=tokens) for part in mine[:2]]
    mine[2:] = [world.all_reduce(part.float().contiguous()) for part in mine[2:]]
    for actual, right, plain in zip(mine, exact, rounded, strict=True):
        assert actual.shape == right.shape
        assert (actual - right).norm() <= 2 * (plain - right).norm()


@needs_gpu
@pytest.mark.parametrize("name", NAMES)
def test_a_graph_of_a_training_step(world, draw, name):
    case, stream, graph = Case(world, draw, name), torch.cuda.Stream(), torch.cuda.CUDAGraph()
    torch.cuda.synchronize()
    with torch.cuda.stream(stream):
        case.step(case.run)
    with torch.cuda.graph(graph, stream=stream):
        results = case.step(case.run)
    for _ in range(3):
        new = Case(world, draw, name)
        for place, values in zip((*case.args, case.dc), (*new.args, new.dc), strict=True):
            place.detach().copy_(values)
        graph.replay()
        assert_same(results, (new.c, new.gradients))


@needs_gpu
@pytest.mark.parametrize("mode", ["default", "reduce-overhead"])
@pytest.mark.parametrize("name", NAMES)
def test_inductor(world, draw, name, mode):
    first = Case(world, draw, name)
    run = compiled(lambda *args: first.run(*args), "inductor", mode=mode)
    for _ in range(4):  # it warms up, records, and replays
        case = Case(world, draw, name)
        torch.compiler.cudagraph_mark_step_begin()
        assert_same(case.step(run), (case.c, case.gradients))
