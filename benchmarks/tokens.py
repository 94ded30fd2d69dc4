"""Compare `estimate_tokens` with real tokenizers, by kind of text.

    python -m benchmarks.tokens DATA_FOLDER

Each cell is the estimate divided by the real count, then the share of windows of 2,000 estimated
tokens that really hold more. Offline, point TIKTOKEN_CACHE_DIR at tiktoken's tables.

The estimate was fitted to these same texts. Divided by the real count, it is 1.1 to 1.2 for English
and 1.2 to 1.7 for JSON and code under o200k_base, cl100k_base and DeepSeek, and 0.94 to 3.8 for
other languages. Under SmolLM2 and GPT-2 it falls as low as 0.43.
"""

import argparse
import base64
import json
import random
import sysconfig
import time
import uuid
from collections.abc import Callable, Iterable, Iterator
from pathlib import Path

import tiktoken
from tokenizers import Tokenizer

from chatledger.domain.prompt.token_counter import estimate_tokens

WINDOW_TOKENS = 2000
WINDOWS_PER_KIND = 60
PIECE_CHARS = 1000
HUB_MODELS = ("HuggingFaceTB/SmolLM2-135M-Instruct", "openai-community/gpt2")

Count = Callable[[str], int]


def real_tokenizers(files: list[Path]) -> dict[str, Count]:
    def from_tiktoken(encoding: tiktoken.Encoding) -> Count:
        return lambda text: len(encoding.encode_ordinary(text))

    def from_tokenizer(tokenizer: Tokenizer) -> Count:
        compiled = tokenizer.compile()
        return lambda text: len(compiled.encode(text, add_special_tokens=False))

    return {
        **{n: from_tiktoken(tiktoken.get_encoding(n)) for n in ("o200k_base", "cl100k_base")},
        **{path.stem: from_tokenizer(Tokenizer.from_file(path)) for path in files},
        **{n.split("/")[1]: from_tokenizer(Tokenizer.from_pretrained(n)) for n in HUB_MODELS},
    }


def recorded_texts(data: Path) -> dict[str, list[str]]:
    questions = json.loads((data / "memory/longmemeval_oracle_sample.json").read_bytes())
    chat = [m for q in questions for session in q["haystack_sessions"] for m in session]
    runs = (data / "conversations/tau-airline.jsonl").read_bytes().splitlines()
    airline = [m for run in runs for m in json.loads(run)["messages"] if m["content"]]
    glaive = json.loads((data / "conversations/glaive_toolcall_zh_demo.json").read_bytes())
    bank = json.loads((data / "memory/memorybank/memory_bank_cn.json").read_bytes())
    turns = [turn for user in bank.values() for day in user["history"].values() for turn in day]
    results = [m["content"] for m in airline if m["role"] == "tool"]
    objects = [json.loads(result) for result in results if result.startswith(("{", "["))]
    return {
        "English, users": [m["content"] for m in chat if m["role"] == "user"],
        "English, assistants": [m["content"] for m in chat if m["role"] == "assistant"],
        "English, airline": [m["content"] for m in airline if m["role"] in ("user", "assistant")],
        "Chinese chat": [turn[side] for turn in turns for side in ("query", "response")],
        "Chinese with tools": [m["value"] for row in glaive for m in row["conversations"]],
        "JSON results": results,
        "JSON, compact": [json.dumps(value, separators=(",", ":")) for value in objects],
        "JSON, indented": [json.dumps(value, indent=2) for value in objects],
        "JSON schemas": [row["tools"] for row in glaive if row["tools"].isascii()]
        + (data / "conversations/drone_training.jsonl").read_text().splitlines()[:5],
        "JSON, escaped Chinese": [json.dumps(turn) for turn in turns],
    }


def python_source() -> list[str]:
    modules = sorted(Path(sysconfig.get_path("stdlib")).glob("*.py"))
    return [path.read_text(encoding="utf-8") for path in modules]


def generated_texts() -> dict[str, list[str]]:
    rng = random.Random(0)
    emoji = [chr(code) for code in range(0x1F300, 0x1F650)]
    makers: dict[str, Callable[[], str]] = {
        "Digits": lambda: " ".join(str(rng.getrandbits(rng.randint(3, 60))) for _ in range(20)),
        "UUIDs": lambda: " ".join(str(uuid.UUID(bytes=rng.randbytes(16))) for _ in range(5)),
        "Base64": lambda: base64.b64encode(rng.randbytes(300)).decode(),
        "Emoji": lambda: "".join(rng.choices(emoji, k=30)),
    }
    return {kind: [make() for _ in range(400)] for kind, make in makers.items()}


def windows(texts: Iterable[str]) -> Iterator[list[str]]:
    window: list[str] = []
    size = 0
    for text in texts:
        for start in range(0, len(text), PIECE_CHARS):
            window.append(text[start : start + PIECE_CHARS])
            size += estimate_tokens(window[-1])
            if size >= WINDOW_TOKENS:
                yield window
                window, size = [], 0


def table_row(kind: str, texts: list[str], tokenizers: Iterable[Count]) -> str:
    every = list(windows(texts))
    sample = random.Random(0).sample(every, min(len(every), WINDOWS_PER_KIND))
    estimates = [sum(map(estimate_tokens, window)) for window in sample]
    cells = [kind, str(len(sample))]
    for count in tokenizers:
        real = [sum(map(count, window)) for window in sample]
        under = sum(guess < truth for guess, truth in zip(estimates, real, strict=True))
        cells.append(f"{sum(estimates) / sum(real):.2f} ({under / len(sample):.0%})")
    return f"| {' | '.join(cells)} |"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path)
    parser.add_argument("--tokenizer", type=Path, action="append", default=[], help="a JSON file")
    parser.add_argument("--text", type=Path, action="append", default=[], help="one more kind")
    args = parser.parse_args()
    tokenizers = real_tokenizers(args.tokenizer)
    kinds = recorded_texts(args.data) | {"Python": python_source()} | generated_texts()
    kinds |= {path.stem: [path.read_text(encoding="utf-8")] for path in args.text}
    print(f"| text | windows | {' | '.join(tokenizers)} |\n{'|---' * (len(tokenizers) + 2)}|")
    for kind, texts in kinds.items():
        print(table_row(kind, texts, tokenizers.values()))
    large = "".join(text for texts in kinds.values() for text in texts).encode()
    text = (large * 3)[:20_000_000].decode(errors="ignore")
    started = time.process_time()
    estimate_tokens(text)
    print(f"\n{len(text.encode()) / 1e6:.0f} MB in {time.process_time() - started:.2f} s")


if __name__ == "__main__":
    main()
