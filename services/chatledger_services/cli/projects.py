"""`chatledger projects`."""

import sys
from collections.abc import Iterable
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

from pydantic_core import from_json
from typer import Argument, BadParameter, Exit, Option, Typer, confirm

from chatledger.errors import ConfirmationNeeded, InvalidInput
from chatledger_services.cli.options import AsJson, add_commands, as_text, with_ledger
from chatledger_services.cli.terminal import print_error, print_json, say

if TYPE_CHECKING:
    from chatledger import Ledger, Project
    from chatledger.domain.values import Json

Name = Annotated[str, Argument(metavar="PROJECT")]


def commands() -> Typer:
    """The group of these commands."""
    group = Typer(help="List, show, set or delete projects' settings.", no_args_is_help=True)
    add_commands(group, list_, show, set_, correct_price, delete)
    return group


def list_(as_json: AsJson = False) -> None:
    """Name the projects that are configured."""
    projects, unreadable = with_ledger(lambda ledger: ledger.projects.survey())
    if as_json:
        print_json({name: project.model_dump(mode="json") for name, project in projects.items()})
    else:
        for name in projects:
            say(name)
    for name, error in unreadable.items():
        print_error(f"error: {name}: {error}")
    raise Exit(1 if unreadable else 0)


def show(name: Name) -> None:
    """Print a project's settings as JSON, defaults included."""
    project = with_ledger(lambda ledger: ledger.projects.get(name))
    print_json(project.model_dump(mode="json"), indent=2)


def set_(
    name: Name,
    changes: Annotated[
        list[str] | None, Argument(metavar="[KEY=VALUE]...", help="As in memory.max_tokens=4000.")
    ] = None,
    file: Annotated[
        Path | None, Option(help="JSON settings to start from, in place of the current ones.")
    ] = None,
    yes: Annotated[
        bool, Option("--yes", "-y", help="Do not ask before a shorter retention erases.")
    ] = False,
) -> None:
    """Change a project's settings, and print them."""
    if not changes and not file:
        raise BadParameter("give KEY=VALUE, or --file")
    given = None if file is None else read_object(file)

    async def put(ledger: "Ledger", *, confirmed: bool) -> "Project":
        settings = given
        if settings is None:
            settings = (await ledger.projects.get(name)).model_dump(mode="json", exclude_unset=True)
        return await ledger.projects.put(name, assign(settings, changes or ()), confirm=confirmed)

    try:
        project = with_ledger(partial(put, confirmed=yes))
    except ConfirmationNeeded as error:
        if not sys.stdin.isatty():
            raise ConfirmationNeeded(f"{error}, with --yes", error.conversations) from None
        print_error(str(error))
        confirm("This cannot be undone. Erase?", abort=True, err=True)
        project = with_ledger(partial(put, confirmed=True))
    print_json(project.model_dump(mode="json"), indent=2)


def correct_price(
    name: Name,
    model: Annotated[str, Argument(help="A name or a pattern, as in `prices`.", callback=as_text)],
    amounts: Annotated[
        list[str], Argument(metavar="KEY=VALUE...", help="The whole price: input=2.5 output=10.")
    ],
    since: Annotated[
        str | None, Option(metavar="TIME", help="In ISO 8601.  [default: the whole past]")
    ] = None,
    until: Annotated[
        str | None, Option(metavar="TIME", help="Leave later calls and today's price alone.")
    ] = None,
) -> None:
    """Backdate a model's price, and print the project's prices."""
    from chatledger.domain.projects import PriceCorrection

    given = PriceCorrection.parse(
        {"model": model, "price": assign({}, amounts), "since": since, "until": until}
    )
    project = with_ledger(
        lambda ledger: ledger.projects.correct_price(
            name, model, given.price, since=given.since, until=given.until
        )
    )
    print_json(project.model_dump(mode="json")["prices"], indent=2)


def delete(name: Name) -> None:
    """Return a project to the defaults. Its conversations stay."""
    had_settings = with_ledger(lambda ledger: ledger.projects.delete(name))
    say(f"{name} is back to the defaults" if had_settings else f"{name} had no settings")


def read_object(path: Path) -> "Json":
    """The JSON object in a file."""
    try:
        found = from_json(path.read_text(encoding="utf-8-sig"))
    except ValueError as error:
        raise InvalidInput(f"{path} is not JSON in UTF-8: {error}") from None
    if not isinstance(found, dict):
        raise InvalidInput(f"{path} must hold a JSON object")
    return found


def assign(settings: "Json", assignments: Iterable[str]) -> "Json":
    """Apply `a.b=value` arguments to `settings` in place, and return them."""
    for assignment in assignments:
        key, equals, value = (as_text(assignment) or "").partition("=")
        if not (key and equals):
            raise InvalidInput(f"expected KEY=VALUE, found {assignment[:80]!r}")
        *path, last = key.split(".")
        section = settings
        for name in path:
            if not isinstance(section.get(name), dict):
                section[name] = {}
            section = section[name]
        section[last] = _json_or_text(value)
    return settings


def _json_or_text(value: str) -> Any:
    try:
        return from_json(value.encode(), allow_inf_nan=False)
    except ValueError:
        return value
