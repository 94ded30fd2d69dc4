"""System prompt templates. `{{name}}` is the only syntax, and values stay text."""

import re
from collections.abc import Mapping

from chatledger.domain.values import encode
from chatledger.errors import MissingVariable

_VARIABLE = re.compile(r"\{\{\s*([^\W\d][\w.-]*)\s*\}\}")


def render(template: str, values: Mapping[str, object]) -> str:
    """Fill in every variable. A value that is not text is written as JSON."""
    if missing := [name for name in _VARIABLE.findall(template) if name not in values]:
        names = ", ".join(dict.fromkeys(missing))
        raise MissingVariable(
            f"the system prompt needs {names}: give it in `variables` or in state"
        )
    return _VARIABLE.sub(lambda found: _as_text(values[found[1]]), template)


def without_variables(template: str) -> str:
    """The text that every rendering holds."""
    return _VARIABLE.sub("", template)


def _as_text(value: object) -> str:
    return value if isinstance(value, str) else encode(value).decode()
