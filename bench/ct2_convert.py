"""Writes one direction of a Patois model as a CTranslate2 model with the same weights, beside its tokenizer."""

import json
import shutil
from pathlib import Path
from typing import Any

import numpy as np
from ctranslate2 import specs
from safetensors.numpy import load_file

PAD, EOS, MASK = 0, 1, 2
# Patois never writes a special token but the end mark. As a bias, that rule costs CTranslate2 nothing.
IMPOSSIBLE = -1e4


def convert(model: Path, source_language: str, target_language: str, out: Path) -> None:
    manifest = json.loads((model / "manifest.json").read_text())
    shape, languages = manifest["architecture"]["shape"], manifest["training"]["text"]["languages"]
    weights = load_file(model / "weights.safetensors")
    spec = specs.TransformerSpec.from_config(
        shape["layers"], shape["heads"], pre_norm=False, activation=specs.Activation.GELU, layernorm_embedding=True
    )

    def set_norm(norm: specs.LayerSpec, name: str) -> None:
        norm.gamma, norm.beta = weights[f"{name}.norm.weight"], weights[f"{name}.norm.bias"]

    def set_linear(linear: specs.LayerSpec, *names: str) -> None:
        linear.weight = np.concatenate([weights[f"{name}.weight"] for name in names])
        linear.bias = np.concatenate([weights[f"{name}.bias"] for name in names])

    def set_attention(attention: specs.LayerSpec, name: str, products: list[list[str]]) -> None:
        set_norm(attention.layer_norm, name)
        for linear, parts in zip(attention.linear, products, strict=True):
            set_linear(linear, *(f"{name}.{part}" for part in parts))

    stacks: dict[str, Any] = {"encoder": spec.encoder, "decoder": spec.decoder}
    for (side, stack), language in zip(stacks.items(), (source_language, target_language), strict=True):
        stack.scale_embeddings = False
        language_vector = weights["embedding.languages"][languages.index(language)]
        stack.position_encodings.encodings = weights["embedding.positions"] + language_vector
        set_norm(stack.layernorm_embedding, "embedding")
        for number, layer in enumerate(stack.layer):
            name = f"{side}.{number}"
            set_attention(layer.self_attention, f"{name}.own", [["query", "key_value"], ["out"]])
            if side == "decoder":
                set_attention(layer.attention, f"{name}.cross", [["query"], ["key_value"], ["out"]])
            set_norm(layer.ffn.layer_norm, f"{name}.feed_forward")
            set_linear(layer.ffn.linear_0, f"{name}.feed_forward.up")
            set_linear(layer.ffn.linear_1, f"{name}.feed_forward.down")
    for table in (spec.encoder.embeddings[0], spec.decoder.embeddings, spec.decoder.projection):
        table.weight = weights["embedding.words"]
    spec.decoder.projection.bias = weights["output.bias"].copy()
    spec.decoder.projection.bias[[PAD, MASK]] = IMPOSSIBLE

    ids = json.loads((model / "tokenizer.json").read_text())["model"]["vocab"]
    tokens = sorted(ids, key=ids.get)
    spec.register_source_vocabulary(tokens)
    spec.register_target_vocabulary(tokens)
    spec.config.unk_token = tokens[PAD]
    spec.config.bos_token = spec.config.eos_token = spec.config.decoder_start_token = tokens[EOS]
    spec.config.add_source_eos = True
    spec.config.layer_norm_epsilon = 1e-5
    spec.validate()
    spec.optimize()
    out.mkdir(parents=True, exist_ok=True)
    spec.save(str(out))
    shutil.copy(model / "tokenizer.json", out)
