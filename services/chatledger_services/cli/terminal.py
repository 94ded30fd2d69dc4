"""Printing and progress bars. Whatever users and models wrote goes through here, and stays text."""

import json
import re
import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager

from msgspec import to_builtins

# Control characters, line separators, and the marks that reorder the text around them.
_UNSAFE = r"\x00-\x08\x0b-\x1f\x7f-\x9f\u2028\u2029\u202a-\u202e\u2066-\u2069"
_UNSAFE_IN_TEXT = re.compile(f"[{_UNSAFE}]")
_UNSAFE_IN_LINE = re.compile(rf"[{_UNSAFE}\n]")


def write(text: str) -> None:
    """Print text at once, with its newlines and tabs and nothing added."""
    sys.stdout.write(_UNSAFE_IN_TEXT.sub(_escaped, text))
    sys.stdout.flush()


def say(line: str = "") -> None:
    """Print exactly one line."""
    sys.stdout.write(_UNSAFE_IN_LINE.sub(_escaped, line) + "\n")


def print_error(line: str) -> None:
    """Print exactly one line on stderr."""
    sys.stderr.write(_UNSAFE_IN_LINE.sub(_escaped, line) + "\n")


def print_json(value: object, indent: int | None = None) -> None:
    """Print a value as JSON that reads back the same in any locale, by default on one line."""
    only_ascii = sys.stdout.encoding != "utf-8"
    text = json.dumps(to_builtins(value), indent=indent, ensure_ascii=only_ascii)
    sys.stdout.write(_UNSAFE_IN_TEXT.sub(lambda found: f"\\u{ord(found[0]):04x}", text) + "\n")


def pluralise(count: int, noun: str) -> str:
    """As in "1 commit" and "2,000 commits"."""
    return f"{count:,} {noun}{'' if count == 1 else 's'}"


def _escaped(found: re.Match[str]) -> str:
    return found[0].encode("unicode_escape").decode()


@contextmanager
def progress_bar(label: str) -> Iterator[Callable[[int, int], None]]:
    """Yields the function to call with how much is done, and of how much."""
    if not sys.stderr.isatty():
        yield lambda _done, _total: None
        return
    from rich.console import Console
    from rich.progress import Progress

    with Progress(console=Console(stderr=True), transient=True) as bar:
        task = bar.add_task(label, total=None)
        yield lambda done, total: bar.update(task, completed=done, total=total)
