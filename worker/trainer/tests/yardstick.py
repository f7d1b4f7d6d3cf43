"""Gives a case's weights and batches to the model of bench/tuned_pytorch.py, and prints what it makes of them."""

import json
import re
import sys
from pathlib import Path

import numpy as np
import torch
from torch import Tensor
from tuned_pytorch import EOS, MASK, Model, padded

# From Patois's names to the yardstick's.
RENAMINGS = {
    r"^embedding\.(words|languages)$": r"\1.weight",
    r"^embedding\.positions$": "places.weight",
    r"^(embedding|output)\.": "",
    r"own\.norm": "norms.0",
    r"feed_forward\.norm": "norms.1",
    r"cross\.norm": "norms.2",
    r"feed_forward\.up": "ffn.0",
    r"feed_forward\.down": "ffn.2",
    r"query": "q",
    r"key_value": "kv",
}


def renamed(name: str) -> str:
    for pattern, replacement in RENAMINGS.items():
        name = re.sub(pattern, replacement, name)
    return name


def figures(model: Model, loss: Tensor) -> list[float]:
    loss.backward()
    norm = torch.nn.utils.clip_grad_norm_(model.parameters(), 5.0)
    model.zero_grad()
    return [loss.item(), norm.item()]


def main() -> None:
    folder = Path(sys.argv[1])
    case = json.loads((folder / "case.json").read_text())
    shape = {key: case["shape"][key] for key in ("width", "layers", "heads")}
    model = Model(**shape, vocabulary=case["vocabulary"], dropout=0.0)
    weights = np.load(folder / "weights.npz")
    model.load_state_dict({renamed(name): torch.tensor(weights[name]) for name in weights})

    sources, targets = (padded([[*ids, EOS] for ids in case[side]]) for side in ("sources", "targets"))
    translation = figures(model, model.translation_loss(sources, 1, targets, 0))
    mlm = figures(model, model.masked_loss(*(torch.tensor(case[key]) for key in ("windows", "places", "answers"))))
    # The yardstick writes on after these two tokens, and Patois's forced search passes them over.
    model.bias.data[[EOS, MASK]] = -torch.inf
    generated = model.eval().generate(sources, 1, 0, sources.size(1)).tolist()
    print(json.dumps({"translation": translation, "mlm": mlm, "generated": generated}))


if __name__ == "__main__":
    main()
