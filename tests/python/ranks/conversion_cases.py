"""A layer carries over what a module adds to nn.Linear, or refuses the module by that name."""

from functools import partial

import pytest
import torch
from parts import assert_same, expect_fault
from torch import nn
from torch.nn.utils import parametrizations, prune

import ferry

LAYERS = [ferry.ColumnParallelLinear, ferry.RowParallelLinear]


def nothing(*_args):
    return None


class Doubling(nn.Linear):
    def forward(self, input):
        return 2 * super().forward(input)


class Stateful(nn.Linear):
    def get_extra_state(self):
        return 1


class Zeroed(nn.Linear):
    def reset_parameters(self):
        nn.init.zeros_(self.weight)
        nn.init.zeros_(self.bias)


class Packed(torch.Tensor):
    pass


def setting(name, value):
    return lambda linear: setattr(linear, name, value)


ADDITIONS = {
    r"the forward hook \w+\.nothing": lambda m: m.register_forward_hook(nothing),
    "the forward pre-hook": lambda m: m.register_forward_pre_hook(nothing),
    "the backward hook": lambda m: m.register_full_backward_hook(nothing),
    "the backward pre-hook": lambda m: m.register_full_backward_pre_hook(nothing),
    "the state_dict hook": lambda m: m.register_state_dict_post_hook(nothing),
    "the state_dict pre-hook": lambda m: m.register_state_dict_pre_hook(nothing),
    "the load_state_dict pre-hook": lambda m: m.register_load_state_dict_pre_hook(nothing),
    "the load_state_dict post-hook": lambda m: m.register_load_state_dict_post_hook(nothing),
    "the gradient hook .* on weight": lambda m: m.weight.register_hook(nothing),
    "accumulate-grad hook .* on bias": lambda m: m.bias.register_post_accumulate_grad_hook(nothing),
    "the forward of .*Doubling": setting("__class__", Doubling),
    "the get_extra_state of .*Stateful": setting("__class__", Stateful),
    "the instance's own forward": setting("forward", nothing),
    "the parametrization .*WeightNorm of weight": parametrizations.weight_norm,
    "SpectralNorm": nn.utils.spectral_norm,
    "L1Unstructured": lambda m: prune.l1_unstructured(m, "bias", 1),
    "the parameter gain": setting("gain", nn.Parameter(torch.ones(1))),
    "the buffer scale": lambda m: m.register_buffer("scale", torch.ones(1), persistent=False),
    "the child lora": setting("lora", nn.Identity()),
    "the tensor mask": setting("mask", torch.ones(1)),
    "the tensor weight.main_grad": lambda m: setattr(m.weight, "main_grad", torch.ones(4, 4)),
    "a weight that is a .*Packed": setting("weight", nn.Parameter(Packed(4, 4))),
    r"the shapes \[\(4, 4\), \(1,\)\]": setting("bias", nn.Parameter(torch.ones(1))),
    "the attribute world": setting("world", 1),
}


@pytest.mark.parametrize("message", ADDITIONS)
def test_an_addition_is_refused_by_name(solo, message):
    linear = nn.Linear(4, 4)
    ADDITIONS[message](linear)
    for layer in LAYERS:
        with pytest.raises(ValueError, match=message):
            layer(linear, solo)


def test_what_is_no_linear_yet_is_refused(solo):
    with pytest.raises(ValueError, match="linear is lazy"):
        ferry.ColumnParallelLinear(nn.LazyLinear(4), solo)
    with pytest.raises(TypeError, match=r"must be a torch\.nn\.Linear, not .*Bilinear"):
        ferry.ColumnParallelLinear(nn.Bilinear(4, 4, 4), solo)


def test_a_tied_weight_is_refused_while_it_is_tied(solo):
    embedding, head = nn.Embedding(4, 4), nn.Linear(4, 4)
    head.weight = embedding.weight
    with pytest.raises(ValueError, match=r"linear\.weight is tied to Embedding\.weight"):
        ferry.ColumnParallelLinear(head, solo)
    del embedding
    named = dict(head.named_parameters())  # which is no tie
    layer = ferry.ColumnParallelLinear(head, solo)
    assert_same(layer.weight.to_local().cpu(), named["weight"])


def test_a_refusal_on_one_rank_cannot_pair_two_layers(new_world):
    with new_world() as world:
        if world.rank == 1:
            with pytest.raises(ValueError, match="Doubling"):
                ferry.RowParallelLinear(Doubling(4, 4), world)
        convert = partial(ferry.RowParallelLinear, nn.Linear(4, 4), world)
        expect_fault(world, "mismatch", "skipped", convert)


def test_the_mode_and_marks_are_carried_over(solo):
    linear = Zeroed(4, 4).eval()
    linear.register_forward_hook(nothing).remove()
    linear.weight.requires_grad_(False)
    linear.initialised = linear.bias.no_decay = True
    layer = ferry.RowParallelLinear(linear, solo)
    assert not layer.training
    assert [p.requires_grad for p in layer.parameters()] == [False, True]
    assert (layer.initialised, layer.bias.no_decay) == (True, True)
    with pytest.raises(NotImplementedError, match="Zeroed, whose own reset_parameters"):
        layer.reset_parameters()
