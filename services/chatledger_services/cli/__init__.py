"""The `chatledger` command.

So that `--help` is quick, a command's file imports the library inside its functions. Logic that
is more than parsing and formatting lives in files that are imported the same way.
"""

from chatledger_services.cli.app import main

__all__ = ["main"]
