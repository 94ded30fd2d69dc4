"""The commands, and how any of them ends."""

import io
import logging
import os
import sys

import typer

from chatledger import LedgerError
from chatledger_services.cli import (
    accounts,
    analytics,
    audit,
    backup,
    conversations,
    custody,
    keys,
    projects,
    reads,
    replay,
    serve,
    upkeep,
)
from chatledger_services.cli.options import add_commands
from chatledger_services.cli.terminal import print_error

logger = logging.getLogger(__name__)


def build_app() -> typer.Typer:
    """Every command, in the order that `--help` shows."""
    app = typer.Typer(
        help="The system of record for LLM conversations. Start with `chatledger up`.",
        no_args_is_help=True,
        add_completion=False,
        rich_markup_mode=None,
        pretty_exceptions_enable=False,
        context_settings={"help_option_names": ["-h", "--help"]},
    )
    add_commands(
        app, serve.up, serve.serve, upkeep.status, conversations.chat, conversations.import_
    )
    add_commands(app, conversations.conversations, conversations.metadata, conversations.remove)
    add_commands(app, replay.replay, upkeep.rebuild, audit.verify)
    app.command()(upkeep.migrate)
    app.add_typer(projects.commands(), name="projects")
    app.add_typer(keys.commands(), name="keys")
    app.add_typer(accounts.commands(), name="accounts")
    add_commands(app, audit.seal, reads.reads)
    app.command()(audit.schema)
    add_commands(app, analytics.search, analytics.tail, analytics.export, analytics.feedback)
    add_commands(app, custody.erase, custody.redact, custody.receipt, custody.hold, custody.release)
    add_commands(app, custody.holds, custody.archive, custody.rotate_key)
    add_commands(app, backup.backup, backup.restore, backup.move, backup.accept_loss)
    add_commands(app, upkeep.drop_node, with_database=False)
    return app


def main() -> None:
    """Run the command that the arguments name."""
    for stream in (sys.stdout, sys.stderr):
        if isinstance(stream, io.TextIOWrapper):
            stream.reconfigure(errors="backslashreplace")
    try:
        try:
            build_app()(prog_name="chatledger")
        finally:
            sys.stdout.flush()
    except BrokenPipeError:
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())  # Python flushes at exit.
        sys.exit(1)
    except (LedgerError, OSError) as error:
        print_error(f"error: {error}")
        sys.exit(1)
    except Exception:
        logger.exception("chatledger crashed")
        sys.exit(1)
