"""Settings, from `CHATLEDGER_*` environment variables, `.env`, or keyword arguments."""

import io
import os
import re
from collections.abc import Collection, Iterator
from difflib import get_close_matches
from pathlib import Path
from typing import Annotated, Any, TypeVar, get_args

from dotenv.parser import parse_stream
from pydantic import (
    BaseModel,
    BeforeValidator,
    ByteSize,
    ConfigDict,
    Field,
    PositiveFloat,
    SecretStr,
    ValidationError,
    ValidationInfo,
    field_validator,
)
from pydantic_settings import BaseSettings, SettingsConfigDict, SettingsError

from chatledger.errors import Misconfigured

PREFIX = "CHATLEDGER_"
ENV_FILE = ".env"
OPENAI_URL = "https://api.openai.com/v1"

_OUR_NAME = re.compile(r"(CHAT_?[A-Z]+)_+(.+)")
_SERVICE_LINK = re.compile(r"(.+_)?(SERVICE_HOST|SERVICE_PORT(_.+)?|PORT(_\d+_[A-Z_]+)?)")
"""What Kubernetes sets for each service whose name starts with `chatledger`."""
_SIMILAR = 0.8


def check_environment(known: Collection[str]) -> None:
    """Refuse a variable that nearly matches one of the `known` ones. Others are not ours."""
    given = [name for name, value in os.environ.items() if value] + [*_names_in_file()]
    faults = [
        f"{name} is not a setting: did you mean {meant}?"
        for name in dict.fromkeys(given)
        if name.upper().partition("__")[0] not in known and (meant := _meant(name.upper(), known))
    ]
    if faults:
        raise Misconfigured(" ".join(faults))


def _names_in_file() -> Iterator[str]:
    if not (path := Path(ENV_FILE).absolute()).is_file():
        return
    try:
        text = path.read_text(encoding="utf-8-sig")
    except UnicodeDecodeError:
        raise Misconfigured(f"{path} is not UTF-8: save it in that encoding") from None
    except OSError as error:
        raise Misconfigured(f"{path} cannot be read: {error.strerror}") from None
    if "\0" in text:  # UTF-16 without a byte order mark.
        raise Misconfigured(f"{path} is not UTF-8: save it in that encoding")
    for line in parse_stream(io.StringIO(text)):
        if line.error and (name := re.search(rf"{PREFIX}[A-Z_]+", line.original.string)):
            raise Misconfigured(f"{path}: the line that sets {name[0]} is not NAME=value")
        if line.key and line.value:
            yield line.key


def _meant(name: str, known: Collection[str]) -> str | None:
    parts = _OUR_NAME.fullmatch(name)
    if not parts or not get_close_matches(f"{parts[1]}_", [PREFIX], cutoff=_SIMILAR + 0.05):
        return None
    if _SERVICE_LINK.fullmatch(rest := parts[2]):
        return None
    full = {each.removeprefix(PREFIX): each for each in known}
    close = get_close_matches(rest, full, 1, _SIMILAR)
    close += [each for each in full if _is_reworded(rest.split("_"), each.split("_"))]
    return full[close[0]] if close else None


def _is_reworded(given: list[str], words: list[str]) -> bool:
    """The same words in another order, or shortened as in DB_URL."""
    return sorted(given) == sorted(words) or (
        len(given) == len(words) > 1
        and all(
            re.match(".*".join(map(re.escape, a)), b) for a, b in zip(given, words, strict=True)
        )
    )


S = TypeVar("S", bound=BaseSettings)


def _as_one_text(given: object) -> object:
    return ",".join(map(str, given)) if isinstance(given, list | tuple) else given


ApiNames = Annotated[str, BeforeValidator(_as_one_text)]
"""The APIs that a provider speaks, with commas between. The gateway knows their names."""


class ProviderSettings(BaseModel):
    """An OpenAI-compatible server that projects may name."""

    model_config = ConfigDict(frozen=True, extra="forbid")

    base_url: str | None = None
    api_key: SecretStr | None = None
    api: ApiNames | None = None
    model: str | None = None


class Settings(BaseSettings):
    """Everything that can be configured. docs/settings.md describes each field."""

    model_config = SettingsConfigDict(
        env_prefix=PREFIX,
        env_file=ENV_FILE,
        env_file_encoding="utf-8-sig",
        env_ignore_empty=True,
        env_nested_delimiter="__",
        extra="ignore",
        frozen=True,
    )

    data_dir: Path = Path(".chatledger")
    admin_key: SecretStr | None = None

    nats_url: SecretStr | None = None
    nats_server_binary: Path | None = None
    nats_max_file_store: ByteSize | None = None
    nats_credentials_file: Path | None = None
    nats_tls_ca_file: Path | None = None
    nats_tls_cert_file: Path | None = None
    nats_tls_key_file: Path | None = None
    partitions: int = Field(default=4, ge=1, le=256)
    replicas: int | None = Field(default=None, ge=1, le=5)

    database_url: SecretStr | None = None
    sql_snapshots: bool = True
    redis_url: SecretStr | None = None
    redis_ttl_seconds: int = Field(default=86_400, ge=1)

    encryption_key: SecretStr | None = None
    previous_encryption_key: SecretStr | None = None
    signing_key: SecretStr | None = None
    previous_signing_key: SecretStr | None = None
    signing_key_file: Path | None = None
    archive_url: str | None = None
    erasure_list: Path | None = None

    model: str | None = None
    openai_base_url: str | None = Field(default=None, validation_alias="openai_base_url")
    openai_api_key: SecretStr | None = Field(default=None, validation_alias="openai_api_key")
    providers: dict[str, ProviderSettings] = {}
    provider_api: ApiNames | None = None
    provider_retries: int = Field(default=2, ge=0)
    first_token_seconds: PositiveFloat = 120
    silence_seconds: PositiveFloat = 120
    turn_seconds: PositiveFloat = 1800

    embedder: str | None = Field(default=None, pattern=r"^(local|openai:\S+)$")
    recall_turn_seconds: PositiveFloat = 1

    lease_seconds: PositiveFloat = 10
    drain_seconds: float = Field(default=20, ge=0)
    outage_seconds: PositiveFloat = 30
    view_wait_seconds: PositiveFloat = 5

    @field_validator("*", mode="before")
    @classmethod
    def _refuse_bool_as_number(cls, given: Any, info: ValidationInfo) -> Any:
        """Left to itself, pydantic reads True as 1."""
        kind = cls.model_fields[info.field_name or ""].annotation
        if isinstance(given, bool) and bool not in (kind, *get_args(kind)):
            raise ValueError(f"must not be {given}: it is not a switch")
        return given


def load_settings(**overrides: Any) -> Settings:
    """Read the environment. An override that is None is taken as not given."""
    if unknown := overrides.keys() - Settings.model_fields.keys():
        raise Misconfigured(f"there is no setting named {', '.join(sorted(unknown))}")
    given = {name: value for name, value in overrides.items() if value is not None}
    return read_environment(Settings, **given)


def variables_of(kind: type[BaseSettings]) -> set[str]:
    """The environment variables that settings of this kind are read from."""
    return {
        str(field.validation_alias or PREFIX + name).upper()
        for name, field in kind.model_fields.items()
    }


def read_environment(kind: type[S], **given: Any) -> S:
    """Settings of any kind, or an error that names each variable at fault."""
    check_environment(variables_of(Settings) | variables_of(kind))
    try:
        return kind(**given)
    except ValidationError as error:
        causes = (f"CHATLEDGER_{str(e['loc'][0]).upper()}: {e['msg']}" for e in error.errors())
        raise Misconfigured("; ".join(causes)) from None
    except SettingsError as error:
        raise Misconfigured(f"a setting is not valid JSON: {error}") from None
