"""A project's settings: its prompt, its model, and what that model remembers."""

import re
from dataclasses import dataclass
from datetime import UTC, datetime
from fnmatch import fnmatchcase
from typing import Annotated, Any, Literal, Self

from pydantic import (
    BaseModel,
    BeforeValidator,
    ConfigDict,
    Field,
    ModelWrapValidatorHandler,
    StrictBool,
    StrictInt,
    ValidationError,
    ValidationInfo,
    field_validator,
    model_validator,
)

from chatledger.domain.decide import Decision
from chatledger.domain.events import PriceCorrected, ProjectDeleted, ProjectSet
from chatledger.domain.memory import MIN_RECENT
from chatledger.domain.usage import PRICING
from chatledger.domain.values import Json, storable
from chatledger.errors import InvalidInput

Positive = Annotated[StrictInt, Field(ge=1)]
DEFAULT_TOKENS = 64_000
MAX_RECALLED = 20
_STORED = "stored"
RESERVED_PARAMS = ("messages", "stream")
NEVER_FORWARDED = re.compile(
    r".*(authorization|cookie|secret|api[-_]?key|(auth|access|csrf|session|security)[-_]token).*"
    r"|x-chatledger-.*|x-conversation-id"
    r"|host|connection|keep-alive|upgrade|expect|te|trailer|transfer-encoding|accept-encoding"
    r"|(content|proxy|sec-websocket)-.*"
)
"""Credentials, cookies, the ledger's own headers, and those that describe one connection."""


def _refuse_boolean(given: Any) -> Any:
    if isinstance(given, bool):  # Left to itself, pydantic reads `true` as 1.
        raise ValueError(f"must be a number, not {str(given).lower()}")
    return given


_NOT_BOOLEAN = BeforeValidator(_refuse_boolean)
Amount = Annotated[float, Field(ge=0), _NOT_BOOLEAN]
ShortText = Annotated[str, Field(max_length=256)]
HeaderName = Annotated[str, Field(pattern=r"^[\w*.-]{1,128}$")]


class SettingsSection(BaseModel):
    """In input, a misspelt setting is refused. What is stored is read leniently."""

    model_config = ConfigDict(frozen=True, extra="forbid", allow_inf_nan=False)

    @classmethod
    def parse(cls, given: Any) -> Self:
        """Validate, or raise an error that names each field at fault."""
        try:
            return cls.model_validate(given)
        except ValidationError as error:
            faults = (
                f"{'.'.join(map(str, e['loc']))}: {e['msg'].removeprefix('Value error, ')}"
                for e in error.errors()[:5]
            )
            raise InvalidInput("; ".join(fault.removeprefix(": ") for fault in faults)) from None

    @classmethod
    def stored(cls, given: Json | None) -> Self:
        """Read what any release has stored. What this one does not know takes its default."""
        return cls.model_validate(given if isinstance(given, dict) else {}, context=_STORED)

    @model_validator(mode="wrap")
    @classmethod
    def _strict_unless_stored(
        cls, given: Any, validate: ModelWrapValidatorHandler[Self], info: ValidationInfo
    ) -> Self:
        if info.context != _STORED or not isinstance(given, dict):
            return validate(cls._require_known_names(given))
        known = {name: value for name, value in given.items() if name in cls.model_fields}
        while True:
            try:
                return validate(known)
            except ValidationError as error:
                # A fault with no place is among the settings as a whole.
                faults = {each["loc"][0] for each in error.errors() if each["loc"]} or {*known}
                known = {name: value for name, value in known.items() if name not in faults}

    @classmethod
    def _require_known_names(cls, given: Any) -> Any:
        if not isinstance(given, dict | cls):
            raise ValueError(f"must be an object with any of {', '.join(cls.model_fields)}")
        for name in given if isinstance(given, dict) else ():
            if name not in cls.model_fields:
                known = ", ".join(cls.model_fields)
                raise ValueError(f"{str(name)[:80]!r} is not a setting: choose from {known}")
        return given


class SummaryPolicy(SettingsSection):
    """Summaries follow the budget. With `after` or `keep`, they also come by count."""

    after: Annotated[Positive, Field(le=MIN_RECENT)] | None = None
    keep: Annotated[StrictInt, Field(ge=0)] | None = None
    model: str | None = None
    always: StrictBool = False
    """Also after turns whose model the ledger did not call, and after `add`."""

    @property
    def counts(self) -> tuple[int, int] | None:
        """Past the first number of messages, all but the second are folded."""
        if self.after is None and self.keep is None:
            return None
        return self.after or 20, 10 if self.keep is None else self.keep

    @model_validator(mode="after")
    def _folds_something(self) -> Self:
        after, keep = self.counts or (1, 0)
        if keep >= after:
            raise ValueError(f"`keep` ({keep}) must be less than `after` ({after})")
        return self


class MemoryPolicy(SettingsSection):
    """How much a model is given to remember. All the limits that are set apply together."""

    max_tokens: Positive | Literal["auto"] | None = "auto"
    """A number is a hard budget. `auto` is a soft one, which only evicts old messages."""
    max_messages: Positive | None = None
    max_turns: Positive | None = None
    summary: SummaryPolicy | StrictBool | None = True
    recall: StrictBool | Annotated[StrictInt, Field(ge=0, le=MAX_RECALLED)] | None = False
    """Whether, or how many, messages of the user's other conversations enter the prompt."""
    profile: StrictBool = False
    ttl_seconds: Annotated[float, Field(gt=0), _NOT_BOOLEAN] | None = None
    strategy: str | None = None
    tokenizer: str | None = None

    # Left to itself, pydantic complains once for each member of a union, by its inner name.
    @field_validator("summary", mode="before")
    @classmethod
    def _switch_or_policy(cls, given: Any, info: ValidationInfo) -> Any:
        if not isinstance(given, dict | SummaryPolicy | bool | None):
            raise ValueError('must be true, false, or an object such as {"after": 20, "keep": 10}')
        if isinstance(given, dict):
            return SummaryPolicy.model_validate(given, context=info.context)
        return given

    @field_validator("max_tokens", mode="before")
    @classmethod
    def _count_or_auto(cls, given: Any) -> Any:
        if given not in (None, "auto") and not (type(given) is int and given >= 1):
            raise ValueError('must be a whole number of 1 or more, "auto", or null for no budget')
        return given

    @field_validator("recall", mode="before")
    @classmethod
    def _switch_or_count(cls, given: Any) -> Any:
        if given is not None and not (isinstance(given, int) and 0 <= given <= MAX_RECALLED):
            raise ValueError(f"must be true, false, or a number of messages up to {MAX_RECALLED}")
        return given

    @property
    def summarising(self) -> SummaryPolicy | None:
        """The summary policy, if summaries are on."""
        return _DEFAULT_SUMMARY if self.summary is True else self.summary or None

    @property
    def recalled(self) -> int:
        """How many past messages to recall."""
        return 5 if self.recall is True else int(self.recall or 0)


class Price(SettingsSection):
    """What a million tokens cost. Reading or writing the cache costs as `input` by default."""

    input: Amount = 0
    output: Amount = 0
    cached: Amount | None = None
    cache_write: Amount | None = None


class PriceCorrection(SettingsSection):
    """What `model`, a name as in `prices`, really cost. A time with no zone is UTC."""

    model: Annotated[str, Field(min_length=1, max_length=256)]
    price: Price
    since: datetime | None = None
    """By default, it covers the whole past."""
    until: datetime | None = None
    """By default, it also becomes the project's price from now on."""

    @field_validator("since", "until")
    @classmethod
    def _with_zone(cls, time: datetime | None) -> datetime | None:
        return time and time.replace(tzinfo=time.tzinfo or UTC)

    @model_validator(mode="after")
    def _covers_something(self) -> Self:
        if self.since and self.until and self.since >= self.until:
            raise ValueError("`since` must be before `until`")
        if not self.price.model_fields_set:
            raise ValueError('`price` names no amount: give {"input": 2.5, "output": 10}')
        return self


class Theme(SettingsSection):
    """How the chat page looks. Images are `data:` URLs, so the page fetches nothing elsewhere."""

    accent: Annotated[str, Field(pattern=r"^#[0-9a-fA-F]{6}$")] | None = None
    scheme: Literal["auto", "light", "dark"] = "auto"
    avatar: Annotated[str, Field(max_length=200_000)] | None = None
    """An emoji, a few letters, or an image."""
    background: Annotated[str, Field(max_length=600_000)] | None = None
    """A colour as `#rrggbb`, or an image."""


class Project(SettingsSection):
    """Settings shared by a project's conversations. `{{name}}` in the prompt is a variable."""

    system_prompt: Annotated[str, Field(max_length=200_000)] | None = None
    opening: Annotated[str, Field(max_length=10_000)] | None = None
    provider: str | None = None
    """One of those that the operator has set up. By default, the one at OPENAI_BASE_URL."""
    routes: Annotated[dict[ShortText, str], Field(max_length=256)] = {}
    """The provider for a model's name, where `*` matches any text. The longest match wins."""
    forward_headers: Annotated[list[HeaderName], Field(max_length=256)] = []
    """More request headers to pass on to the provider. `*` matches any text."""
    upstream_ids: Annotated[list[ShortText], Field(max_length=10_000)] = []
    """The provider's files, vector stores and the like that it may use. `*` matches any text."""
    model: ShortText | None = None
    params: Json = {}
    memory: MemoryPolicy = MemoryPolicy()
    prices: dict[str, Price] = {}
    """By a model's name, which covers its dated versions, or by a pattern with one `*`."""
    retention_days: Annotated[float, Field(gt=0, le=36_500), _NOT_BOOLEAN] | None = None
    erase_removed_after_days: Annotated[float, Field(ge=0, le=36_500), _NOT_BOOLEAN] | None = None
    """Erase a conversation this long after it was removed, unless it is held."""
    title: Annotated[str, Field(max_length=200)] | None = None
    closing: Annotated[str, Field(max_length=10_000)] | None = None
    """What the chat page shows under a conversation that has been closed."""
    theme: Theme = Theme()
    anonymous: StrictBool = False
    """Whether visitors may chat without an account, each under an identity of their own."""

    @field_validator("prices", mode="before")
    @classmethod
    def _by_model(cls, given: Any) -> Any:
        if not isinstance(given, dict) or any(isinstance(p, int | float) for p in given.values()):
            raise ValueError(
                'must be by model, for a million tokens: {"gpt-4o": {"input": 2.5, "output": 10}}, '
                'or with "*" for any model'
            )
        return given

    @field_validator("params")
    @classmethod
    def _refuse_reserved_params(cls, params: Json) -> Json:
        check_params(params)
        return params

    @field_validator("forward_headers")
    @classmethod
    def _refuse_private_headers(cls, names: list[str]) -> list[str]:
        for name in names:
            if NEVER_FORWARDED.fullmatch(name.lower()):
                raise ValueError(f"{name} is a credential or the ledger's own, and never passes")
        return names

    def provider_for(self, model: object) -> str | None:
        """The provider of the longest route that matches a model's name, or else its own."""
        matching = [each for each in self.routes if fnmatchcase(str(model)[:256], each)]
        return self.routes[max(matching, key=len)] if model and matching else self.provider

    @property
    def erases(self) -> bool:
        """Whether any of its conversations is ever erased without being asked for."""
        return self.retention_days is not None or self.erase_removed_after_days is not None

    def limited(self, messages: int | None, turns: int | None, tokens: int | None) -> Self:
        """The same project, with those limits replaced that are given."""
        given = {"max_messages": messages, "max_turns": turns, "max_tokens": tokens}
        limits = {name: limit for name, limit in given.items() if limit is not None}
        for name, limit in limits.items():
            if type(limit) is not int or limit < 1:
                raise InvalidInput(f"{name} must be a whole number of 1 or more, not {limit!r}")
        if not limits:
            return self
        return self.model_copy(update={"memory": self.memory.model_copy(update=limits)})


_DEFAULT_SUMMARY = SummaryPolicy()


def check_params(params: Json) -> Json:
    """A checked copy of parameters for the model."""
    for name in RESERVED_PARAMS:
        if name in params:
            raise InvalidInput(f"params cannot set `{name}`: the ledger does")
    checked: Json = storable(params, "params")
    return checked


def check_price_name(name: str) -> None:
    """Refuse a pattern that could match no model."""
    if name.count("*") > 1:
        raise InvalidInput(f"the name of a price may hold one `*`, and {name[:80]!r} has more")


@dataclass(frozen=True, slots=True)
class CorrectPrice:
    """Change what past calls cost, and unless the correction has an end, what later ones do."""

    correction: PriceCorrection

    def decide(self, decision: Decision) -> None:
        model, since, until = self.correction.model, self.correction.since, self.correction.until
        check_price_name(model)
        if any(time and time > decision.now for time in (since, until)):
            raise InvalidInput("a correction is for the past: `since` or `until` is in the future")
        price = self.correction.price.model_dump(mode="json", exclude_none=True)
        decision.emit(PriceCorrected(model=model, price=price, since=since, until=until))
        if until is None:
            settings = decision.state.settings or {}
            prices = settings.get("prices", {}) | {model: price}
            SetProject(settings | {"prices": prices}).decide(decision)


@dataclass(frozen=True, slots=True)
class SetProject:
    """Replace a project's settings, or with None, return it to the defaults."""

    settings: Json | None

    def decide(self, decision: Decision) -> bool:
        settings = self.settings
        if settings == decision.state.settings:
            return False
        decision.emit(
            ProjectDeleted() if settings is None else ProjectSet(settings=settings, pricing=PRICING)
        )
        return True


@dataclass(frozen=True, slots=True)
class ExtendRetention:
    """Keep conversations for `days`, or with None for ever, unless they are kept longer already."""

    days: float | None

    def decide(self, decision: Decision) -> None:
        settings = decision.state.settings or {}
        so_far = Project.stored(settings).retention_days
        if so_far is not None and (self.days is None or self.days > so_far):
            SetProject(settings | {"retention_days": self.days}).decide(decision)
