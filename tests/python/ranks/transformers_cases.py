"""ferry.parallelize() on small models with random weights, against their unsharded twins."""

import copy

import pytest
import torch
import torch.distributed as dist
from gradient_cases import Calls
from parts import assert_same
from stored_cases import folder  # noqa: F401
from torch import nn
from torch.distributed.tensor import DTensor
from torch.testing import assert_close
from training import compile_apart
from twins import full

import ferry

transformers = pytest.importorskip("transformers")

# Three ranks divide the heads, but neither the vocabulary nor the MLP.
SMALL = {
    "vocab_size": 50,
    "hidden_size": 24,
    "intermediate_size": 16,
    "num_hidden_layers": 1,
    "num_attention_heads": 6,
    "num_key_value_heads": 3,
    "head_dim": 4,
    "pad_token_id": 20,
    "bos_token_id": 1,
    "eos_token_id": None,
}
LATENT = {"num_key_value_heads": 6, "kv_lora_rank": 8, "q_lora_rank": 8, "v_head_dim": 8}
# Each one's settings, and those of its layers that get all features.
MODELS = {
    "llama": ({"tie_word_embeddings": True, "attention_bias": True, "mlp_bias": True}, []),
    "gemma3_text": ({"sliding_window": 3}, []),  # scaled embeddings, and norms of Q and K
    "deepseek_v3": (LATENT | {"qk_rope_head_dim": 4, "qk_nope_head_dim": 4}, []),
    "gpt_neox": ({"rotary_pct": 1.0}, []),  # packed by head
    "phi3": ({}, ["o_proj", "down_proj"]),  # packed by section
    "cohere": ({"use_qk_norm": True}, ["o_proj"]),  # whose plan leaves out its norms
    "apertus": ({}, ["down_proj"]),  # and this one's the parameters of its activation
}


def small(device, kind="llama", seed=0, **settings):
    if kind not in transformers.CONFIG_MAPPING:
        pytest.skip(f"this transformers has no {kind}")
    config = transformers.AutoConfig.for_model(kind, **SMALL | settings)
    torch.manual_seed(seed)
    with torch.device(device):
        model = transformers.AutoModelForCausalLM.from_config(config).float().eval()
    with torch.no_grad():
        for parameter in model.parameters():  # or biases would be 0, and norms 1
            parameter += torch.randn_like(parameter) / 8
    return model


def twins(world, kind="llama", **settings):
    """The ranks' seeds differ, and rank 0's counts."""
    mine, whole = (small(world.device, kind, seed, **settings) for seed in (world.rank, 0))
    return ferry.parallelize(mine, world), whole


@pytest.fixture
def ids(device):
    return torch.tensor([[3, 49, 17, 16, 20, 34], [0, 33, 8, 8, 21, 45]], device=device)


def is_planned(model, layer):
    """Plans differ between versions of transformers."""
    return any(name.endswith(layer) for name in model.tp_plan)


def step(model, ids, run=None):
    output = (model if run is None else run)(ids, labels=ids, use_cache=False)
    output.loss.backward()
    return output.logits, {name: full(p.grad) for name, p in model.named_parameters()}


def generate(model, ids, **options):
    options = {"max_new_tokens": 4, "attention_mask": torch.ones_like(ids)} | options
    return model.generate(ids, **options)


@pytest.mark.parametrize("kind", MODELS)
def test_a_model_trains_and_generates_as_the_unsharded_one(world, ids, kind):
    settings, gathered = MODELS[kind]
    model, whole = twins(world, kind, **settings)
    rows = {n: m for n, m in model.named_modules() if isinstance(m, ferry.RowParallelLinear)}
    assert len(rows) == (2 if kind != "deepseek_v3" or is_planned(whole, "o_proj") else 1)
    assert [name.split(".")[-1] for name, row in rows.items() if row._all_features] == gathered
    assert_close(step(model, ids), step(whole, ids), rtol=1e-4, atol=1e-5)
    assert_same(generate(model, ids), generate(whole, ids))


def test_buffers_that_differ_only_in_order_become_the_first_ranks(world):
    model = small(world.device)
    wholes = {f"order{n}": torch.arange(n, device=world.device) for n in (0, 3, 200_000)}
    for name, whole in wholes.items():
        model.register_buffer(name, whole.roll(world.rank))
    ferry.parallelize(model, world)
    for name, whole in wholes.items():
        assert_same(model.get_buffer(name), whole)


def test_bfloat16_takes_the_fused_gemm_and_caches_own_heads(world, ids):
    model, whole = twins(world)
    exact, rounded = whole(ids).logits, whole.bfloat16()(ids).logits
    with torch.inference_mode(), Calls() as calls:
        output = model.bfloat16()(ids)
    embedding = ["all_reduce"] if is_planned(whole, "embed_tokens") else []
    assert calls.names == [*embedding, "gemm_ar", "ag_gemm_swiglu", "gemm_ar", "all_gather"]
    assert output.past_key_values.layers[0].keys.shape[1] == 1
    assert (output.logits - exact).norm() <= 2 * (rounded - exact).norm()


@pytest.mark.parametrize("obstacle", ["gelu", "bias", "hook", "new layer", "gradient"])
def test_an_mlp_that_swiglu_cannot_stand_for_keeps_its_code(world, ids, obstacle):
    settings = {"gelu": {"hidden_act": "gelu"}, "bias": {"mlp_bias": True}}.get(obstacle, {})
    model, whole = twins(world, **settings)
    for mlp in (each.half().model.layers[0].mlp for each in (model, whole)):
        if obstacle == "hook":
            mlp.up_proj.register_forward_hook(lambda _module, _args, output: -output)
        elif obstacle == "new layer":
            mlp.act_fn = nn.Tanh()
    with torch.set_grad_enabled(obstacle == "gradient"), Calls() as calls:
        assert_close(model(ids).logits, whole(ids).logits, rtol=0, atol=0.02)
    assert "ag_gemm_swiglu" not in calls.names


def test_swiglu_serves_a_compiled_model_under_autocast(world, ids):
    model, whole = twins(world)
    mlp, x = model.model.layers[0].mlp, whole.model.embed_tokens(ids).detach()
    with torch.no_grad(), torch.autocast(world.device.type, torch.float16):
        with Calls() as calls:
            eager = mlp(x)
        assert calls.names == ["ag_gemm_swiglu", "gemm_ar"]
        assert_close(eager, whole.model.layers[0].mlp(x), rtol=0.01, atol=1e-3)
        assert_same(compile_apart(world, mlp)(x), eager)


def test_it_trains_under_autocast_with_checkpoints_and_clipping(world, ids):
    losses = []
    for model in twins(world, "qwen3", tie_word_embeddings=True):
        model.train().gradient_checkpointing_enable()
        optimizer = torch.optim.AdamW(model.parameters(), lr=0.01)
        for _ in range(3):
            with torch.autocast(world.device.type, torch.float16):
                losses.append(model(ids, labels=ids, use_cache=False).loss)
            losses[-1].backward()
            nn.utils.clip_grad_norm_(model.parameters(), 1)
            optimizer.step()
            optimizer.zero_grad()
    assert_close(losses[:3], losses[3:], rtol=2e-3, atol=0)


def test_it_compiles_without_a_graph_break(world, ids):
    model, whole = twins(world, "qwen3")
    run = compile_apart(world, model)
    assert_close(step(model, ids, run), step(whole, ids), rtol=1e-4, atol=1e-5)


@pytest.mark.parametrize(
    "options",
    [
        {"do_sample": True},
        {"num_beams": 2},
        {"cache_implementation": "static", "prefill_chunk_size": 4, "disable_compile": True},
    ],
    ids=lambda options: next(iter(options)),
)
def test_ranks_with_other_seeds_generate_rank_0s_tokens(world, ids, options):
    model, whole = twins(world)
    torch.manual_seed(0)
    expected = generate(whole, ids, **options)
    own = torch.manual_seed(world.rank).get_state()
    assert_same(generate(model, ids, **options), expected)
    assert world.rank == 0 or torch.equal(torch.get_rng_state(), own)


def test_all_ranks_stop_when_one_does(world, ids):
    tokens = generate(twins(world)[0], ids, max_time=0 if world.rank == 1 else 1000)
    assert tokens.shape[1] == ids.shape[1] + 1


def test_dropout_is_the_same_on_all_ranks(world, ids):
    model, whole = twins(world, "gpt_neox", hidden_dropout=0.5)
    torch.manual_seed(0)
    expected = step(whole.train(), ids)
    torch.manual_seed(world.rank)
    assert_close(step(model.train(), ids), expected, rtol=1e-4, atol=1e-5)


def test_a_model_from_the_meta_device_is_initialised_or_loaded(world, ids):
    whole = small(world.device, tie_word_embeddings=True)
    with torch.device("meta"):
        model = ferry.parallelize(type(whole)(whole.config).eval(), world)
    model.to_empty(device=world.device)
    with torch.no_grad():
        for tensor in (*model.parameters(), *model.buffers()):
            tensor.fill_(torch.nan)
    model.init_weights()
    assert model.lm_head.weight is model.model.embed_tokens.weight
    assert_close(full(model.lm_head.weight).std().item(), 0.02, rtol=0.2, atol=0)
    assert model(ids).logits.isfinite().all()
    model.load_state_dict(whole.state_dict())
    assert_close(model(ids).logits, whole(ids).logits)


def test_what_it_saves_loads_unsharded(world, folder):  # noqa: F811
    model, whole = twins(world, tie_word_embeddings=True)
    copy.deepcopy(model).save_pretrained(folder)
    loaded = transformers.AutoModelForCausalLM.from_pretrained(folder).to(world.device)
    assert_same(loaded.state_dict(), whole.state_dict())


def test_a_second_call_changes_nothing(world, solo, device):
    model = ferry.parallelize(small(device), world)
    parameters = list(map(id, model.parameters()))
    assert ferry.parallelize(ferry.parallelize(model), world) is model
    assert list(map(id, model.parameters())) == parameters
    with pytest.raises(ValueError, match="sharded already"):
        ferry.parallelize(model, solo)


def with_style(model, style):
    model.tp_plan["model.layers.*.mlp.down_proj"] = style
    return model


def with_hook(model):
    model.model.layers[0].mlp.down_proj.register_forward_hook(lambda *_: None)
    return model


REFUSED = {
    "2 key and value heads, which 3 ranks do not divide": lambda d: small(d, num_key_value_heads=2),
    "has 4 attention heads": lambda d: small(d, num_attention_heads=4, num_key_value_heads=4),
    "Sequential has no tp_plan": lambda d: nn.Sequential(nn.Linear(3, 3)),
    "GPT2LMHeadModel has no tp_plan": lambda d: small(d, "gpt2"),
    "the style 'diagonal', which Ferry does not know": lambda d: with_style(small(d), "diagonal"),
    "down_proj cannot be sharded: .* forward hook": lambda d: with_hook(small(d)),
    r"q_proj is torch\.float64": lambda d: small(d).double(),
    "different models": lambda d: small(d, vocab_size=50 + dist.get_rank()),
}


@pytest.mark.parametrize("message", REFUSED)
def test_a_refused_model_is_left_as_it_was(world, message):
    model = REFUSED[message](world.device)
    before = copy.deepcopy(model.state_dict())
    with pytest.raises(ValueError, match=message):
        ferry.parallelize(model, world)
    assert not any(isinstance(parameter, DTensor) for parameter in model.parameters())
    assert_same(model.state_dict(), before)


def test_wrong_inputs_are_refused(world, ids):
    model = twins(world)[0]
    with pytest.raises(ValueError, match="different prompts"):
        generate(model, ids.roll(world.rank))
    if world.device.type == "cpu":  # a GPU would assert
        for word in (-1, 50):
            with pytest.raises(IndexError):
                model(torch.full_like(ids, word))
