"""`chatledger keys`."""

from dataclasses import replace
from typing import TYPE_CHECKING, Annotated

from typer import Argument, Option, Typer

from chatledger_services.cli.accounts import with_access
from chatledger_services.cli.options import AsJson, add_commands
from chatledger_services.cli.terminal import print_error, print_json, say

if TYPE_CHECKING:
    from chatledger.access.grant import Grant


def commands() -> Typer:
    """The group of these commands."""
    group = Typer(help="Create, list or revoke API keys.", no_args_is_help=True)
    add_commands(group, create, list_, revoke, with_database=False)
    return group


def create(
    name: Annotated[str, Argument(help="Events name it as their actor.")],
    role: Annotated[
        list[str] | None,
        Option(help="producer (default), auditor, analyst, usage or admin. Repeatable."),
    ] = None,
    project: Annotated[
        list[str] | None, Option(help="Limit the key to this project. Repeatable.")
    ] = None,
    user: Annotated[
        str | None, Option(help="Make it one person's: it speaks as them, and reaches nobody else.")
    ] = None,
    as_json: AsJson = False,
) -> None:
    """Make a key, and print it. It cannot be shown again."""
    roles, projects = role or ["producer"], project or None
    made = with_access(
        lambda access, by: access.keys.create(name, roles, projects, user, by=_operator(by))
    )
    if as_json:
        print_json(made)
    else:
        print_error(f"Made key {made['id']}. Keep it now: only its hash is stored.")
        say(made["key"])


def list_(as_json: AsJson = False) -> None:
    """Show each key's id, roles, projects and name, and whose it is."""
    keys = with_access(lambda access, by: access.keys.all(by=_operator(by)))
    if as_json:
        print_json(keys)
        return
    for key in keys:
        roles, projects = ",".join(key["roles"]), ",".join(key["projects"] or "*")
        whose = f"  (user {key['user']})" if key["user"] else ""
        say(f"{key['id']}  {roles:<10}  {projects:<16}  {key['name']}{whose}")


def revoke(key_id: Annotated[str, Argument(metavar="ID")]) -> None:
    """End a key on every gateway, with its streams and the tokens that it made."""
    with_access(lambda access, by: access.keys.revoke(key_id, by=_operator(by)))
    say(f"Revoked key {key_id}.")


def _operator(actor: str) -> "Grant":
    from chatledger.access.grant import ADMIN

    return replace(ADMIN, name=actor)
