"""Writing a file that is either whole or absent."""

import os
import tempfile
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import IO

from chatledger.errors import InvalidInput


@contextmanager
def whole_file(path: Path) -> Iterator[IO[bytes]]:
    """A private file, which takes the place of `path` once the block has ended well."""
    with ExitStack() as stack:
        with _blaming(path):
            _require_plain_file(path)
            file = stack.enter_context(
                tempfile.NamedTemporaryFile(dir=path.parent, suffix=".part", delete=False)
            )
        partial = Path(file.name)
        stack.callback(partial.unlink, missing_ok=True)
        yield file
        file.flush()
        os.fsync(file.fileno())
        with _blaming(path):
            partial.replace(path)


def _require_plain_file(path: Path) -> None:
    if not path.parent.is_dir() or (path.exists() and not path.is_file()):
        raise InvalidInput(f"cannot write {path}: name a plain file in a folder that exists")


@contextmanager
def _blaming(path: Path) -> Iterator[None]:
    """The system's own error would name the temporary file, which the user never chose."""
    try:
        yield
    except OSError as error:
        raise InvalidInput(f"cannot write {path}: {error.strerror}") from None
