"""`chatledger accounts`."""

import sys
from collections.abc import Awaitable, Callable
from typing import TYPE_CHECKING, Annotated, TypeVar

from typer import Argument, Option, Typer, confirm, prompt

from chatledger_services.cli.options import AsJson, add_commands, with_ledger
from chatledger_services.cli.terminal import print_json, say

if TYPE_CHECKING:
    from chatledger.access.authenticator import Authenticator

T = TypeVar("T")
Name = Annotated[str, Argument(metavar="NAME")]


def commands() -> Typer:
    """The group of these commands."""
    group = Typer(help="Add and look after the accounts of people.", no_args_is_help=True)
    add_commands(group, add, list_, password, admit, release, remove, with_database=False)
    return group


def add(name: Name) -> None:
    """Make an account. Its password is asked for, or read from standard input."""
    secret = _read_password()
    account = with_access(lambda access, by: access.accounts.add(name, secret, by=by))
    say(f"Added {account['name']}.")


def list_(as_json: AsJson = False) -> None:
    """Show each account, and the projects that it owns."""
    accounts = with_access(lambda access, _: access.accounts.all())
    if as_json:
        print_json(accounts)
        return
    for account in accounts:
        standing = "(not admitted)" if account["stranger"] else ""
        say("  ".join(filter(None, [account["name"], ",".join(account["projects"]), standing])))


def password(name: Name) -> None:
    """Give an account a new password, which ends its sessions."""
    secret = _read_password()
    with_access(lambda access, by: access.accounts.set_password(name, secret, by=by))
    say("Changed the password.")


def admit(name: Name) -> None:
    """Let someone who registered chat in every project, like an account that you added."""
    with_access(lambda access, by: access.accounts.admit(name, by=by))
    say("Admitted the account.")


def remove(
    name: Name, yes: Annotated[bool, Option("--yes", help="Do not ask first.")] = False
) -> None:
    """Erase an account with its keys and its own chats, and release its projects."""
    if not yes:
        confirm("Erase this account and its chats for good?", abort=True, err=True)
    receipt = with_access(lambda access, by: access.remove_account(name, by=by))
    say(f"Removed the account. Conversations erased: {len(receipt.conversations)}.")


def release(project: Annotated[str, Argument(metavar="PROJECT")]) -> None:
    """Take a project from the account that owns it. Its settings and conversations stay."""
    with_access(lambda access, by: access.ownership.release(project, by=by))
    say(f"Released {project}. Its settings are still those that the account chose.")


def _read_password() -> str:
    """Never an argument, which `ps` and the shell's history would show."""
    if sys.stdin.isatty():
        return str(prompt("Password", hide_input=True, confirmation_prompt=True, err=True))
    return sys.stdin.readline().rstrip("\r\n")


def with_access(work: Callable[["Authenticator", str], Awaitable[T]]) -> T:
    """Run `work` with the ledger's keys and accounts, and the actor who typed the command."""
    from chatledger.access.authenticator import Authenticator

    return with_ledger(lambda ledger: work(Authenticator(ledger), ledger.actor))
