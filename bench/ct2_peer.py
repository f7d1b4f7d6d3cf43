#!/usr/bin/env python3
"""Usage: ct2_peer.py EXPORTED_MODEL cpu|cuda

CTranslate2 as a careful user would drive it. It is a process of its own because it chooses its CPU back end once,
from the environment. Each line of JSON read gives text and settings, and is answered with the translations and the
seconds that they took, from raw text to raw text. An empty one is answered with the compute types.
"""

import functools
import json
import sys
import time
from pathlib import Path

import ctranslate2
from tokenizers import Tokenizer

LONGEST_OUTPUT = 255


class Peer:
    def __init__(self, model: Path, device: str) -> None:
        self.tokenizer = Tokenizer.from_file(str(model / "tokenizer.json")).compile()
        self.ids = self.tokenizer.get_vocab()
        self.tokens = sorted(self.ids, key=self.ids.__getitem__)
        self.load = functools.lru_cache(1)(functools.partial(ctranslate2.Translator, str(model), device))

    def text(self, result: ctranslate2.TranslationResult, source: list[str]) -> str:
        return self.tokenizer.decode([self.ids[token] for token in result.hypotheses[0][: limit(source)]])

    def one_by_one(self, translator: ctranslate2.Translator, lines: list[str], beam: int) -> list[str]:
        outputs = []
        for line in lines:
            source = [self.tokens[id] for id in self.tokenizer.encode(line).ids]
            [result] = translator.translate_batch([source], beam_size=beam, max_decoding_length=limit(source))
            outputs.append(self.text(result, source))
        return outputs

    def in_batches(self, translator: ctranslate2.Translator, lines: list[str], beam: int, batch: int) -> list[str]:
        """A call has one length limit, so each batch of like length is a call, and all are queued at once."""
        sources = [[self.tokens[id] for id in encoding.ids] for encoding in self.tokenizer.encode_batch(lines)]
        order = sorted(range(len(sources)), key=lambda at: -len(sources[at]))
        queued = []
        for first in range(0, len(order), batch):
            alike = [sources[at] for at in order[first : first + batch]]
            longest = limit(alike[0])
            queued += translator.translate_batch(alike, beam_size=beam, max_decoding_length=longest, asynchronous=True)
        outputs = [""] * len(lines)
        for at, pending in zip(order, queued, strict=True):
            outputs[at] = self.text(pending.result(), sources[at])
        return outputs

    def answer(self, lines: list[str], beam: int, compute: str, inter: int, intra: int, batch: int) -> object:
        translator = self.load(compute_type=compute, inter_threads=inter, intra_threads=intra, max_queued_batches=-1)
        # Warms up every thread.
        self.in_batches(translator, lines[: 8 * inter], beam, 4)
        started = time.perf_counter()
        if batch == 1:
            outputs = self.one_by_one(translator, lines, beam)
        else:
            outputs = self.in_batches(translator, lines, beam, batch)
        return {"seconds": time.perf_counter() - started, "outputs": outputs}


def limit(source: list[str]) -> int:
    """That of `patois translate`. The length penalty, 1 by default, is also the same."""
    return min(2 * len(source) + 10, LONGEST_OUTPUT)


def main() -> None:
    model, device = sys.argv[1:]
    peer = Peer(Path(model), device)
    types = {"types": sorted(ctranslate2.get_supported_compute_types(device))}
    for question in map(json.loads, sys.stdin):
        print(json.dumps(peer.answer(**question) if question else types), flush=True)


if __name__ == "__main__":
    main()
