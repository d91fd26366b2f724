"""Reads a model's tp_plan into the steps that shard it, or refuses it. It changes nothing."""

import logging
import re
from collections import defaultdict
from typing import Any, NamedTuple

from torch import nn

from ferry._layers import conversion, in_place, products
from ferry._transformers import blocks, swiglu

_log = logging.getLogger("ferry")


class Cut(NamedTuple):
    dim: int  # of the weight
    all_features: bool  # whether the module's input and output are whole


_OWN_COLUMNS, _OWN_ROWS = Cut(0, False), Cut(1, False)
_LINEAR = {
    "colwise": _OWN_COLUMNS,
    "unit_colwise": _OWN_COLUMNS,
    "rowwise": _OWN_ROWS,
    "unit_rowwise": _OWN_ROWS,
    "colwise_gather_output": Cut(0, True),
    "colwise_rep": Cut(0, True),
    "packed_colwise": Cut(0, True),
    "rowwise_split_input": Cut(1, True),
    "rowwise_rep": Cut(1, True),
}
_EMBEDDING = {"embedding_rowwise": Cut(0, True), "embedding_colwise": Cut(1, True)}
_HEAD_NORM, _LATENT = "replicated_with_grad_allreduce", "mla_kv_a_proj"
_EXPERTS = "moe_tp_experts"
_WHOLE = ("replicate", "local_params", "packed_rowwise", _EXPERTS)
_STYLES = {*_LINEAR, *_EMBEDDING, _HEAD_NORM, _LATENT, *_WHOLE}


class Steps(NamedTuple):
    cuts: dict[nn.Module, Cut]
    head_norms: list[nn.Module]
    shared_keys: dict[nn.Module, int]  # latent attention's projections, and the key's width
    gated_mlps: dict[nn.Module, swiglu.Mlp]


def holders(model: nn.Module) -> list[list[tuple[nn.Module, str]]]:
    """For each parameter, the modules that have it, and its name there."""
    found = defaultdict(list)
    for module in model.modules():
        for name, parameter in module.named_parameters(recurse=False):
            found[parameter].append((module, name))
    return list(found.values())


def _styles(model: nn.Module) -> dict[str, str]:
    """By each module's path. Experts stay whole, with all that is in them."""
    title = type(model).__name__
    rules: Any = getattr(model, "tp_plan", None) or getattr(model, "_tp_plan", None)
    if not isinstance(rules, dict) or not rules:
        raise ValueError(f"{title} has no tp_plan, so Ferry cannot tell how to shard it")
    for pattern, style in rules.items():
        if not isinstance(style, str) or style not in _STYLES:
            raise ValueError(
                f"the tp_plan of {title} gives {pattern} the style {style!r}, which Ferry does not "
                f"know; it knows {', '.join(sorted(_STYLES))}"
            )
    styles = {}
    for path, _ in model.named_modules():
        if style := rules.get(path) or rules.get(re.sub(r"(?<![^.])\d+(?![^.])", "*", path)):
            styles[path] = style
    experts = tuple(f"{path}." for path, style in styles.items() if style == _EXPERTS)
    return {path: style for path, style in styles.items() if not path.startswith(experts)}


def _require_linear(path: str, module: Any) -> None:
    try:
        conversion.require_plain(module)
    except (TypeError, ValueError) as error:
        raise ValueError(f"{path} cannot be sharded: {error}") from None
    if module.weight.dtype not in products.TYPES:
        raise ValueError(f"{path} is {module.weight.dtype}; use bfloat16, float16 or float32")


def _cuts(model: nn.Module, styles: dict[str, str], ranks: int) -> dict[nn.Module, Cut]:
    if all("lm_head" in path for path, style in styles.items() if style in _LINEAR):
        raise ValueError(
            f"{type(model).__name__} has no tp_plan for its layers, so Ferry cannot tell how to "
            "shard them"
        )
    cuts = {}
    for path, style in styles.items():
        module = model.get_submodule(path)
        if style in _LINEAR:
            _require_linear(path, module)
            cuts[module] = _LINEAR[style]
        elif (cut := _EMBEDDING.get(style)) and in_place.can_embed(module, cut.dim, ranks):
            cuts[module] = cut
    return cuts


def _keep_ties(model: nn.Module, cuts: dict[nn.Module, Cut]) -> None:
    """Modules that share a parameter stay whole, unless they all cut it alike."""
    ties = [[module for module, _ in tie] for tie in holders(model)]
    while tie := next(
        (t for t in ties if len({m in cuts and (cuts[m].dim,) for m in t}) > 1), None
    ):
        for module in tie:
            cuts.pop(module, None)


def read(model: nn.Module, ranks: int) -> Steps:
    styles = _styles(model)
    cuts = _cuts(model, styles, ranks)
    _keep_ties(model, cuts)
    style_of = {model.get_submodule(path): style for path, style in styles.items()}

    found = []
    for path, module in model.named_modules():
        children = dict(module.named_children())
        columns, rows = (
            {name: child for name, child in children.items() if cuts.get(child) == cut}
            for cut in (_OWN_COLUMNS, _OWN_ROWS)
        )
        norms, latents = (
            {name: child for name, child in children.items() if style_of.get(child) == style}
            for style in (_HEAD_NORM, _LATENT)
        )
        if columns or rows:
            found.append(blocks.Block(path, module, columns, rows, norms, latents))
            found[-1].require_divisible(ranks)

    # Blocks of one class may share keys and values, so they go the same way.
    doubts = {type(block.module): doubt for block in found if (doubt := block.doubt(ranks))}
    for kind, doubt in doubts.items():
        _log.info("%s computes on all features, since %s", kind.__name__, doubt)
    steps = Steps(cuts, [], {}, {})
    for block in found:
        if type(block.module) in doubts:
            for layer in (*block.columns.values(), *block.rows.values()):
                cuts[layer] = Cut(cuts[layer].dim, True)
        else:
            steps.head_norms.extend(block.norms.values())
            steps.shared_keys.update({p: block.key_width() for p in block.latents.values()})
            mlp = None if block.is_attention else swiglu.read(block.module)
            if mlp is not None and {mlp.gate, mlp.up} == block.columns.keys():
                steps.gated_mlps[block.module] = mlp
    return steps
