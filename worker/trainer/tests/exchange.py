"""The real transformers and CTranslate2, for exchange.rs. Each line read names a function and its arguments."""

import json
import math
import sys
from collections import Counter
from itertools import pairwise
from pathlib import Path
from typing import Any

import ctranslate2
import tokenizers
import torch
import transformers as hf

SIZES = {"hidden_size": 32, "num_hidden_layers": 2, "num_attention_heads": 2}


def pieces(words: list[str]) -> list[tuple[str, int]]:
    """Every character, and the commonest longer runs, with their counts."""
    runs = Counter(word[at : at + length] for word in words for length in (1, 2, 3, 4) for at in range(len(word)))
    return [(run, count) for rank, (run, count) in enumerate(runs.most_common()) if rank < 250 or len(run) == 1]


def merges(words: list[str]) -> list[tuple[str, str]]:
    spelt = Counter(f" {'  '.join(word)}</w> " for word in words)
    learnt = []
    for _ in range(120):
        pairs: Counter[tuple[str, str]] = Counter()
        for word, count in spelt.items():
            for pair in pairwise(word.split()):
                pairs[pair] += count
        left, right = pairs.most_common(1)[0][0]
        learnt.append((left, right))
        spelt = Counter({word.replace(f" {left}  {right} ", f" {left}{right} "): n for word, n in spelt.items()})
    return learnt


def bert(folder: Path, words: list[str], cased: bool) -> Any:  # noqa: ANN401
    runs = [run for run, _ in pieces(words)]
    tokens = ["[PAD]", "[UNK]", "[CLS]", "[SEP]", "[MASK]", *runs, *(f"##{run}" for run in runs)]
    config = hf.BertConfig(vocab_size=len(tokens), intermediate_size=44, **SIZES)
    if cased:
        hf.BertTokenizer({token: id for id, token in enumerate(tokens)}, do_lower_case=False).save_pretrained(folder)
        return hf.BertForMaskedLM(config)
    (folder / "vocab.txt").write_text("\n".join(tokens) + "\n", encoding="utf-8")
    return hf.BertModel(config)


def xlm_roberta(folder: Path, words: list[str]) -> Any:  # noqa: ANN401
    # No two ways to cut a word are equally likely.
    scored = [(run, math.log(count) - 12 - math.sin(at) / 9) for at, (run, count) in enumerate(pieces(words))]
    vocabulary = [(token, 0.0) for token in ("<s>", "<pad>", "</s>", "<unk>")] + scored + [("<mask>", 0.0)]
    hf.XLMRobertaTokenizer(vocabulary).save_pretrained(folder)
    config = hf.XLMRobertaConfig(vocab_size=len(vocabulary), intermediate_size=64, layer_norm_eps=1e-5, **SIZES)
    return hf.XLMRobertaForMaskedLM(config)


def xlm(folder: Path, words: list[str]) -> Any:  # noqa: ANN401
    learnt, letters = merges(words), sorted(set("".join(words)))
    tokens = ["<s>", "</s>", "<pad>", "<unk>", *(f"<special{number}>" for number in range(10))]
    tokens = list(
        dict.fromkeys(tokens + letters + [f"{letter}</w>" for letter in letters] + list(map("".join, learnt)))
    )
    (folder / "vocab.json").write_text(json.dumps({token: id for id, token in enumerate(tokens)}))
    (folder / "merges.txt").write_text("".join(f"{left} {right} 1\n" for left, right in learnt), encoding="utf-8")
    languages = {"std": 0, "en": 1, "dia": 2}
    config = hf.XLMConfig(vocab_size=len(tokens), emb_dim=32, n_layers=2, n_heads=2, n_langs=3, lang2id=languages)
    return hf.XLMWithLMHeadModel(config)


def make(name: str, text: str) -> None:
    """Between them, the models have every kind of file that holds weights or a vocabulary."""
    folder = Path(name)
    folder.mkdir()
    torch.manual_seed(1)
    plain = tokenizers.normalizers.BertNormalizer(lowercase=True).normalize_str(text).split()
    model = {
        "bert": lambda: bert(folder, text.split(), cased=True),
        "bert-uncased": lambda: bert(folder, plain, cased=False),
        "xlm-roberta": lambda: xlm_roberta(folder, [f"▁{word}" for word in text.split()]),
        "xlm": lambda: xlm(folder, plain),
    }[name]()
    # No gain is 1 and no bias 0. The tables stay small, so that the norm's epsilon matters.
    for key, weight in model.named_parameters():
        weight += torch.randn_like(weight) * (0.01 if "embeddings" in key and weight.dim() == 2 else 0.1)
    if name.startswith("bert"):
        model.save_pretrained(folder)
    else:
        model.config.save_pretrained(folder)
        torch.save(model.state_dict(), folder / "pytorch_model.bin", _use_new_zipfile_serialization=name != "xlm")


def encode(name: str, lines: list[str], language: str) -> list[dict[str, object]]:
    """Each line's ids and hidden states, and those states once more without the start mark."""
    tokenizer, model = hf.AutoTokenizer.from_pretrained(name), hf.AutoModel.from_pretrained(name).eval()

    def states(ids: list[int]) -> list[float]:
        languages = getattr(model.config, "lang2id", None)
        more = {"langs": torch.full((1, len(ids)), languages[language])} if languages else {}
        return model(torch.tensor([ids]), **more).last_hidden_state.flatten().tolist()

    return [{"ids": ids, "whole": states(ids), "bare": states(ids[1:])} for ids in tokenizer(lines)["input_ids"]]


def limit(tokens: int) -> int:
    """That of `patois translate`."""
    return 2 * tokens + 10


def hf_tokenise(folder: str, lines: list[str]) -> list[tuple[list[int], str]]:
    tokenizer = hf.AutoTokenizer.from_pretrained(folder)
    return [(ids, tokenizer.decode(ids, skip_special_tokens=True)) for ids in tokenizer(lines)["input_ids"]]


def hf_translate(folder: str, lines: list[str]) -> list[str]:
    tokenizer = hf.AutoTokenizer.from_pretrained(folder)
    model, loading = hf.AutoModelForSeq2SeqLM.from_pretrained(folder, output_loading_info=True)
    assert not any(loading.values()), loading
    inputs = tokenizer(lines, return_tensors="pt", padding=True)
    limits = [limit(tokens - 1) for tokens in inputs["attention_mask"].sum(1).tolist()]
    outputs = model.generate(**inputs, num_beams=1, max_length=1 + max(limits))
    return [
        tokenizer.decode(ids[: 1 + most], skip_special_tokens=True) for ids, most in zip(outputs, limits, strict=True)
    ]


def ctranslate2_translate(folder: str, lines: list[str]) -> list[str]:
    tokenizer = tokenizers.Tokenizer.from_file(f"{folder}/tokenizer.json")
    translator, outputs = ctranslate2.Translator(folder, intra_threads=1), []
    for tokens in (tokenizer.encode(line).tokens for line in lines):
        [result] = translator.translate_batch([tokens], beam_size=1, max_decoding_length=limit(len(tokens)))
        outputs.append(tokenizer.decode([tokenizer.token_to_id(token) for token in result.hypotheses[0]]))
    return outputs


if __name__ == "__main__":
    torch.set_num_threads(1)
    torch.set_grad_enabled(False)
    hf.logging.disable_progress_bar()
    hf.logging.set_verbosity_error()
    for function, *arguments in map(json.loads, sys.stdin):
        print(json.dumps(globals()[function](*arguments)), flush=True)
