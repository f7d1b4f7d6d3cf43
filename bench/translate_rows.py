"""`patois translate` beside CTranslate2 on the same weights and sentences, each in its fastest fair settings."""

import gzip
import importlib.util
import itertools
import json
import re
import unicodedata
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path

from harness import Failed, NotRun, Row, Settings, TestSet, in_turn, output_of
from translators import Mode, Servers, Translator, ours, peers

PACKAGES = ("ctranslate2", "tokenizers")
BLEU_TOLERANCE = 0.3
FINALISTS = 3
# In f32 the two differ only where rounding breaks a near tie.
LEAST_AGREEMENT = 0.97
SEVERAL_SENTENCES = re.compile(r"[.!?…।॥؟۔։።]\W*\s|[。！？].")
DEMO_JOB = "--steps 300 --set model.width=128 --set model.layers=2 --set train.tokens=1000"


def demo_set(settings: Settings) -> TestSet:
    data, run = settings.work / "demo", settings.work / "demo-run"
    output_of(settings.patois, "demo-data", data)
    parallel = f"dia={data}/train.dia,std={data}/train.std"
    output_of(settings.patois, "train", "--parallel", parallel, "--out", run, *DEMO_JOB.split())
    return TestSet(run, "dia", "std", data / "valid.dia", data / "valid.std")


def read_lines(path: Path) -> list[str]:
    data = gzip.decompress(path.read_bytes()) if path.suffix == ".gz" else path.read_bytes()
    lines = unicodedata.normalize("NFC", data.decode("utf-8-sig")).removesuffix("\n").split("\n")
    return [" ".join(line.split()) for line in lines]


def plain_pairs(test: TestSet, model: Path, count_tokens: Callable[[str], int]) -> list[tuple[str, str]]:
    """Those whose source Patois gives to the model whole, as the peer does every line."""
    text = json.loads((model / "manifest.json").read_text())["training"]["text"]
    sources, references, alphabet = read_lines(test.source), read_lines(test.reference), set(text["alphabet"])
    if len(sources) != len(references):
        raise Failed(f"{test.source} has {len(sources)} lines, and {test.reference} has {len(references)}")

    def is_plain(line: str) -> bool:
        known = set(line) <= alphabet and any(map(str.isalpha, line))
        return known and count_tokens(line) <= text["longest"] and not SEVERAL_SENTENCES.search(line)

    if pairs := [pair for pair in zip(sources, references, strict=True) if is_plain(pair[0])]:
        return pairs
    raise Failed(f"no line of {test.source} is one sentence in the model's alphabet")


@dataclass
class Judge:
    """Finds each side's fastest settings among those that translate as well as its f32."""

    settings: Settings
    sources: list[str]
    references: Path
    outputs: dict[tuple[str, int], list[str]] = field(default_factory=dict)

    def translations(self, translator: Translator, mode: Mode) -> list[str]:
        key = (translator.arithmetic, mode.beam)
        if key not in self.outputs:
            self.outputs[key] = translator.translate(self.sources, mode).outputs
        return self.outputs[key]

    def bleu(self, translator: Translator, mode: Mode) -> float:
        text = "".join(f"{line}\n" for line in self.translations(translator, mode))
        return json.loads(output_of(self.settings.patois, "score", "--ref", self.references, "--json", text=text))[
            "bleu"
        ]

    def fastest(self, options: list[Translator], mode: Mode, lines: list[str], trials: dict[str, float]) -> Translator:
        """`options` begin with f32. `trials` gets the sentences a second of all that were tried."""

        def pace(translator: Translator) -> float:
            if str(translator) not in trials:
                trials[str(translator)] = len(lines) / translator.translate(lines, mode).seconds
            return trials[str(translator)]

        least = self.bleu(options[0], mode) - BLEU_TOLERANCE
        best = next(option for option in sorted(options, key=pace, reverse=True) if self.bleu(option, mode) >= least)
        finalists = sorted(dict.fromkeys([best, *best.variants(mode)]), key=pace)[-FINALISTS:]
        # One short trial may have been lucky.
        return min(finalists, key=lambda one: len(lines) / pace(one) + one.translate(lines, mode).seconds)


def rows(settings: Settings) -> Iterator[Row]:
    if missing := [name for name in PACKAGES if importlib.util.find_spec(name) is None]:
        raise NotRun(f"the peer needs {', '.join(missing)}; `make bench` installs them")
    from tokenizers import Tokenizer

    test = settings.test_set or demo_set(settings)
    model = test.model / "model" if (test.model / "model").is_dir() else test.model
    converted, references = settings.work / "ctranslate2", settings.work / "references.txt"
    direction = ["--from", test.source_language, "--to", test.target_language]
    output_of(settings.patois, "export", model, "--format", "ctranslate2", *direction, "--out", converted)
    tokenizer = Tokenizer.from_file(str(model / "tokenizer.json")).compile()
    pairs = plain_pairs(test, model, lambda line: len(tokenizer.encode(line)))[: settings.sentences]
    references.write_text("".join(f"{reference}\n" for _, reference in pairs), encoding="utf-8")
    judge = Judge(settings, [source for source, _ in pairs], references)
    text = list(itertools.islice(itertools.cycle(judge.sources), settings.sentences))

    with Servers() as servers:
        for mode in (Mode(1, True), Mode(4, True), Mode(1, False), Mode(4, False)):
            options = {"ours": ours(servers, settings, test), "peer": peers(servers, converted, settings.device, mode)}
            exact = [judge.translations(side[0], mode) for side in options.values()]
            agreement = sum(a == b for a, b in zip(*exact, strict=True)) / len(pairs)
            if mode.beam == 1 and agreement < LEAST_AGREEMENT:
                raise Failed(f"in f32, only {agreement:.0%} of the two sides' greedy translations are the same")

            lines = text if mode.batched else text[: max(1, len(text) // 16)]
            # A GPU's best batch may be as large as the text.
            sample = lines if mode.batched and settings.device == "cuda" else lines[: max(1, len(lines) // 8)]
            trials: dict[str, dict[str, float]] = {side: {} for side in options}
            chosen = {side: judge.fastest(options[side], mode, sample, trials[side]) for side in options}
            written: dict[str, list[str]] = {}
            contenders = {side: partial(timed, side, chosen[side], lines, mode, written) for side in chosen}
            rates = in_turn(settings.repeats, contenders)

            bleu = {side: judge.bleu(chosen[side], mode) for side in chosen}
            f32_bleu = {side: judge.bleu(options[side][0], mode) for side in chosen}
            tokens = {side: sum(map(len, tokenizer.encode_batch(written[side]))) for side in chosen}
            facts = [
                f"{name} {chosen[side]}: BLEU {bleu[side]:.2f} (f32 {f32_bleu[side]:.2f}), {tokens[side]:,} tokens out"
                for side, name in (("ours", "Patois"), ("peer", "CTranslate2"))
            ]
            search = "greedy" if mode.beam == 1 else f"beam {mode.beam}"
            yield Row(
                f"translate, {search}, {'in batches' if mode.batched else 'one at a time'}",
                "sentences/s",
                "higher",
                rates["ours"],
                rates["peer"],
                "CTranslate2",
                "1.2×" if settings.device == "cpu" else "2×",
                "; ".join([*facts, f"{agreement:.1%} of {len(pairs):,} lines are the same in f32"]),
                {"lines": len(lines), "bleu": bleu, "f32_bleu": f32_bleu, "output_tokens": tokens, "trials": trials},
            )


def timed(side: str, translator: Translator, lines: list[str], mode: Mode, written: dict[str, list[str]]) -> float:
    result = translator.translate(lines, mode)
    written[side] = result.outputs
    return len(lines) / result.seconds
