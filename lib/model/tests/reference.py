"""XLM in plain PyTorch, one sentence at a time, with autograd. Reads a case and weights; writes what they give."""

import json
import sys
from pathlib import Path

import torch
import torch.nn.functional as F
from torch import Tensor

EOS = 1
Sequence = dict[str, list[int]]

folder = Path(sys.argv[1])
case = json.loads((folder / "case.json").read_text())
weights = {name: torch.tensor(values).view(shape).double().requires_grad_() for name, shape, values in case["weights"]}


def linear(name: str, x: Tensor) -> Tensor:
    return F.linear(x, weights[f"{name}.weight"], weights[f"{name}.bias"])


def norm(name: str, x: Tensor) -> Tensor:
    return F.layer_norm(x, x.shape[-1:], weights[f"{name}.norm.weight"], weights[f"{name}.norm.bias"])


def attend(name: str, x: Tensor, memory: Tensor, causal: bool = False) -> Tensor:
    parts = (linear(f"{name}.query", x), *linear(f"{name}.key_value", memory).chunk(2, -1))
    q, k, v = (part.unflatten(-1, (case["heads"], -1)).transpose(0, 1) for part in parts)
    mixed = F.scaled_dot_product_attention(q, k, v, is_causal=causal).transpose(0, 1).flatten(1)
    return norm(name, x + linear(f"{name}.out", mixed))


def stack(text: Sequence, memory: Tensor | None = None) -> Tensor:
    x = weights["embedding.words"][text["ids"]] + weights["embedding.positions"][text["positions"]]
    x = norm("embedding", x + weights["embedding.languages"][text["languages"]])
    for layer in range(case["layers"]):
        name = f"{'encoder' if memory is None else 'decoder'}.{layer}"
        x = attend(f"{name}.own", x, x, causal=memory is not None)
        if memory is not None:
            x = attend(f"{name}.cross", x, memory)
        name += ".feed_forward"
        x = norm(name, x + linear(f"{name}.down", F.gelu(linear(f"{name}.up", x))))
    return x


def logits(x: Tensor) -> Tensor:
    return F.linear(x, weights["embedding.words"], weights["output.bias"])


rows, labels = [], []
for source, target in case["pairs"]:
    rows.append(logits(stack(target | {"ids": [EOS, *target["ids"][:-1]]}, stack(source))))
    labels += target["ids"]
pair_logits = [row.flatten().tolist() for row in rows]
for text, answers in case["masked"]:
    rows.append(logits(stack(text))[[place for place, _ in answers]])
    labels += [answer for _, answer in answers]

every, truth = torch.cat(rows), torch.tensor(labels)
F.cross_entropy(every, truth, label_smoothing=case["smoothing"], reduction="sum").backward()
gradients = {name: weight.grad.flatten().tolist() for name, weight in weights.items() if weight.grad is not None}
print(json.dumps({"loss": F.cross_entropy(every, truth).item(), "logits": pair_logits, "gradients": gradients}))
