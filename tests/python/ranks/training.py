"""Compilers and a small model, for the cases of torch.compile and autograd."""

import torch
from parts import own
from torch._dynamo.backends.common import aot_autograd
from torch._functorch.aot_autograd import make_boxed_func
from torch._functorch.partitioners import min_cut_rematerialization_partition


def backwards(module, _inputs):
    """A compiler that runs each node as late as its users allow, and the last ones first."""
    graph, order = module.graph, {}

    def visit(node):
        if node not in order and node.op != "placeholder":
            for needed in reversed(node.all_input_nodes):
                visit(needed)
            order[node] = None

    *nodes, output = graph.nodes
    writes = [node for node in nodes if node.target is torch.ops.aten.copy_.default]
    for node in [*(node for node in reversed(nodes) if node not in writes), *writes]:
        visit(node)
    for node in order:
        output.prepend(node)
    module.recompile()
    return make_boxed_func(module)


def compiled(function, backend="aot_eager", **options):
    torch.compiler.reset()
    return torch.compile(function, fullgraph=True, backend=backend, **options)


def compile_apart(world, function, partition=min_cut_rematerialization_partition, **options):
    """Rank 0 reorders all that it may, rank 1 reorders nothing, and the others do not compile."""
    hostile = aot_autograd(fw_compiler=backwards, partition_fn=partition)
    if world.rank > 1:
        return function
    return compiled(function, hostile if world.rank == 0 else "aot_eager", **options)


def gated_block(world, draw, counts):
    """Two calls of equal shapes that depend on each other in neither pass, and then a third."""
    x = own(world, draw(sum(counts), 8), counts).clone()
    gate, up, down = (draw(world.ranks, 8, 8)[world.rank] / 8 for _ in range(3))

    def block(x, gate, up, down):
        first = world.ag_gemm(x * 2, gate, m_counts=counts)
        second = world.ag_gemm(x + 1, up, m_counts=counts)
        return world.gemm_rs(first * second, down, m_counts=counts)

    return block, [leaf.requires_grad_() for leaf in (x, gate, up, down)]


def trained(function, leaves):
    """The result and the gradients."""
    for leaf in leaves:
        leaf.grad = None
    y = function(*leaves)
    y.backward(torch.ones_like(y))
    return y.detach(), [leaf.grad for leaf in leaves]
