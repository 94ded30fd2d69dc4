"""The commands that run services: `up` and `serve`."""

import shlex
from functools import partial
from typing import TYPE_CHECKING, Annotated

from typer import Argument, BadParameter, Option

from chatledger_services.cli.options import GATEWAY_PORT, LOOPBACK, Host, Model, command_settings
from chatledger_services.cli.terminal import write

if TYPE_CHECKING:
    from chatledger import Settings

_WELCOME = """\
chatledger is ready at {url}
  data   {data_dir}
  model  {model}
  API    {url}/docs

Open these within {minutes} minutes. Each logs you in once; after that, use the admin key.

  chat     {url}/chat/default#login={codes[0]}
  console  {url}/console#login={codes[1]}

Or send a first message from another terminal:

  curl -N {url}/api/conversations/me:default:first/turns \
-H "Authorization: Bearer {key}" -H 'Content-Type: application/json' \
-d '{{"content": "Hello", "stream": true}}'

You can also talk with `chatledger chat{flags}`. Ctrl-C stops everything.
"""
_ECHO = "echo, which repeats your words. For a real one, set OPENAI_API_KEY and CHATLEDGER_MODEL"

Services = Annotated[
    list[str], Argument(metavar="SERVICE...", help="gateway, or a view such as memory or history.")
]
Port = Annotated[
    int | None,
    Option(
        min=0,
        max=65535,
        help=f"The gateway's port, {GATEWAY_PORT} by default. "
        "Without a gateway: where to serve /healthz, /readyz and /metrics.",
    ),
]
Partitions = Annotated[
    str | None, Option(metavar="0,1", help="The partitions to consume.  [default: all]")
]


def up(
    host: Host = LOOPBACK,
    port: Annotated[int, Option(min=0, max=65535, help="0 takes any free port.")] = GATEWAY_PORT,
    model: Model = None,
) -> None:
    """Run NATS, the gateway and the consumers on this machine."""
    from chatledger_services.lifetime import run_until_stopped
    from chatledger_services.logs import set_up_logs
    from chatledger_services.runner.supervisor import run_everything

    set_up_logs()
    settings = command_settings(model=model)
    if not is_model_configured(settings):
        settings = settings.model_copy(update={"model": "echo"})
    run_until_stopped(run_everything(settings, host, port, partial(_welcome, settings)))


def is_model_configured(settings: "Settings") -> bool:
    """Whether anything about a model has been set."""
    return bool(settings.model or settings.openai_base_url or settings.openai_api_key)


def serve(
    services: Services,
    host: Host = LOOPBACK,
    port: Port = None,
    partitions: Partitions = None,
    model: Model = None,
) -> None:
    """Run the gateway, or the consumers of some views."""
    from chatledger.support.tasks import until_first_ends
    from chatledger_services.consumers import serve_consumers
    from chatledger_services.lifetime import run_until_stopped
    from chatledger_services.logs import set_up_logs

    views = [name for name in services if name != "gateway"]
    numbers = None if partitions is None else _partition_numbers(partitions, views)
    set_up_logs()
    settings = command_settings(model=model)
    works, probes = [], None if port is None else (host, port)
    if "gateway" in services:
        from chatledger_services.gateway.serve import serve_gateway

        works.append(serve_gateway(settings, *(probes or (host, GATEWAY_PORT)), _announce))
        probes = None
    if views:
        works.append(serve_consumers(settings, views, numbers, probes))
    run_until_stopped(until_first_ends(*works))


def _welcome(settings: "Settings", url: str, codes: list[str]) -> None:
    from chatledger.access.sessions import CODE_SECONDS
    from chatledger.support.files import make_data_dir

    data_dir = make_data_dir(settings.data_dir)
    key = f"$(cat {shlex.quote(str(data_dir / 'app.key'))})"
    model = _ECHO if settings.model == "echo" else settings.model or "none: set CHATLEDGER_MODEL"
    usual = settings.data_dir == type(settings).model_fields["data_dir"].default
    flags = "" if usual else f" --data-dir {shlex.quote(str(data_dir))}"
    login = {"codes": codes, "minutes": CODE_SECONDS // 60}
    write(_WELCOME.format(url=url, data_dir=data_dir, model=model, key=key, flags=flags, **login))


def _partition_numbers(text: str, views: list[str]) -> list[int]:
    if not views:
        raise BadParameter("a gateway serves every partition", param_hint="--partitions")
    try:
        return sorted({int(number) for number in text.split(",")})
    except ValueError:
        raise BadParameter("give numbers, as in 0,1", param_hint="--partitions") from None


def _announce(url: str) -> None:
    write(f"the gateway is ready at {url}\n")
