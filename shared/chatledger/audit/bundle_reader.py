"""Checking and reading a bundle, with no server. Nothing in it is trusted or unpacked."""

import zlib
from collections import Counter
from collections.abc import AsyncGenerator, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from datetime import datetime
from functools import cached_property
from pathlib import Path
from typing import IO, TypeVar
from zipfile import ZIP_DEFLATED, ZIP_STORED, BadZipFile, ZipFile

import msgspec

from chatledger.audit.bundle import (
    MANIFEST,
    SIGNATURE,
    BundleManifest,
    ManifestEntry,
    RecalledText,
    attachment_name,
    chain_name,
    recalled_name,
)
from chatledger.audit.past import Moment, PastState, as_moment, last_version_by
from chatledger.audit.prompts import ERASED, RecordedPrompt, RequestResolver
from chatledger.audit.seal import REWRITTEN, Finding, Seal, change_at_end, redaction_note
from chatledger.audit.selection import Selection
from chatledger.domain.attachments import attached_again, hash_of, references
from chatledger.domain.ids import ConversationId, key_of
from chatledger.domain.prompt.quotes import Quote, QuoteSource, quote_from
from chatledger.domain.recorded import RecordedEvent
from chatledger.domain.values import sha256
from chatledger.errors import Erased, InvalidInput, NotFound, Quarantined
from chatledger.log.codec import decode_record, decode_restated
from chatledger.log.commit import START, Commit, Damaged, PortableRecord, Record
from chatledger.log.encryption import Cipher
from chatledger.log.signing import public_keys, signature_fault, tombstone_signer
from chatledger.views.runner.rebuild import OnProgress
from chatledger.views.runner.verify import Verdict

Value = TypeVar("Value")

MAX_MANIFEST_BYTES = 256 * 2**20
MAX_LINE_BYTES = 256 * 2**20
"""Above the largest commit in base64."""

_MALFORMED = (msgspec.DecodeError, UnicodeDecodeError, RecursionError)
_UNREADABLE = (BadZipFile, zlib.error, EOFError, NotImplementedError, OSError, ValueError)
_ENCRYPTED_MEMBER = 1
_NOT_BUNDLED = "[not in this bundle]"


class _Fault(Exception):
    """What is wrong with a member."""


@dataclass(frozen=True, slots=True)
class BundleVerdict(Verdict):
    """What `verify_bundle` found, and what the manifest says was selected, if it says."""

    selection: Selection | None = None


def verify_bundle(
    path: str | Path,
    *,
    seal: Seal | None = None,
    public_key: str | None = None,
    on_progress: OnProgress | None = None,
) -> BundleVerdict:
    """Check the signature and every chain, and hold each conversation to `seal` if it is in it.

    If the two were signed by different keys, `public_key` names both, with a comma between.
    """
    with Path(path).open("rb") as file:
        return Bundle(file).verify(seal, public_keys(public_key), on_progress)


@contextmanager
def open_bundle(path: str | Path, *, public_key: str | None = None) -> Iterator["Bundle"]:
    """A bundle that passes `verify_bundle`. Any other raises `Quarantined`."""
    with Path(path).open("rb") as file:
        if (
            problems := (bundle := Bundle(file))
            .verify(None, public_keys(public_key), None)
            .problems
        ):
            first = problems[0]
            raise Quarantined(f"{path} does not verify: {first.conversation}: {first.cause}")
        yield bundle


def recalled_keys(path: Path) -> list[str]:
    """The keys of the conversations that a bundle quotes, for one that was just written."""
    with path.open("rb") as file:
        return [place.key for chat in Bundle(file).conversations() for place in chat.recalled]


class Bundle:
    """An open bundle. Get one from `open_bundle`."""

    def __init__(self, file: IO[bytes]) -> None:
        try:
            self._zip = ZipFile(file)
            self._signed, self._signature = self.read(MANIFEST), self.read(SIGNATURE).decode()
            self.manifest = msgspec.json.decode(self._signed, type=BundleManifest)
        except (_Fault, *_UNREADABLE, *_MALFORMED) as error:
            raise InvalidInput(f"{file.name} is not a bundle, or is damaged: {error}") from None
        self.entries = {each.key: each for each in self.manifest.conversations}

    def conversations(self) -> Iterator["BundledChat"]:
        """All that it holds, in order of id."""
        for listed in sorted(self.entries.values(), key=lambda each: each.conversation):
            yield BundledChat(self, listed)

    def conversation(self, id: str) -> "BundledChat":  # noqa: A002
        """The one with this id."""
        if key_of(id) not in self.entries:
            raise NotFound(f"the bundle does not hold {id}")
        return BundledChat(self, self.entries[key_of(id)])

    def verify(
        self, seal: Seal | None, trusted: set[str] | None, on_progress: OnProgress | None
    ) -> BundleVerdict:
        """See `verify_bundle`."""
        listed, signer = self.manifest.conversations, self.manifest.public_key
        commits = sum(each.commits for each in listed)
        verdict = BundleVerdict(len(listed), commits, [], selection=self.manifest.selection)
        if fault := signature_fault(self._signed, self._signature, signer, trusted):
            verdict.add("the manifest", fault)
        if seal and (fault := seal.fault(trusted or [signer])):
            verdict.add("the seal", fault)
        # Another program could show these members, and nothing here has checked them.
        names = Counter(name for name in self._zip.namelist() if name != "conversations/")
        expected = {name for each in listed for name in (chain_name(each.key), *_hashed(each))}
        for name in names - Counter({MANIFEST, SIGNATURE, *expected}):
            verdict.add(name[:200], "is in the bundle, but not in its manifest")
        for done, each in enumerate(self.entries.values(), 1):
            if change := BundledChat(self, each).check(seal, verdict):
                verdict.add(each.conversation, change.cause, lawful=change.lawful)
            if on_progress:
                on_progress(done, len(listed))
        return verdict

    def read(self, name: str) -> bytes:
        """A whole member, unless it is too large."""
        with self.open(name) as member:
            if self._zip.getinfo(name).file_size > MAX_MANIFEST_BYTES:
                raise _Fault(f"{name} is larger than {MAX_MANIFEST_BYTES:,} bytes")
            return member.read(MAX_MANIFEST_BYTES)

    def open(self, name: str) -> IO[bytes]:
        """A member, to read a part at a time."""
        try:
            member = self._zip.getinfo(name)
        except KeyError:
            raise _Fault(f"{name} is missing") from None
        # zipfile bounds what one read unpacks only for these two methods.
        is_plain = member.compress_type in (ZIP_STORED, ZIP_DEFLATED)
        if not is_plain or member.flag_bits & _ENCRYPTED_MEMBER:
            raise _Fault(f"{name} is neither stored nor deflated")
        return self._zip.open(member)


class BundledChat:
    """One conversation of a bundle, read as a `Chat` is."""

    def __init__(self, bundle: Bundle, entry: ManifestEntry) -> None:
        self._bundle = bundle
        self.entry = entry
        self.id = entry.conversation
        self.is_erased = self.id == entry.key

    async def version_at(self, at: Moment | str | None) -> int | None:
        """A version or a time, as a version."""
        moment = as_moment(at)
        if not isinstance(moment, datetime):
            return moment
        return max((last_version_by(each, moment) for each in self.commits()), default=0)

    async def events(self) -> AsyncGenerator[RecordedEvent]:
        """Every event, with its attachments."""
        for commit in self.commits():
            for event in commit.recorded():
                data = self._whole(event.data) if commit.attachments else event.data
                yield event.model_copy(update={"data": data})

    async def prompts(self, *, at: Moment | str | None = None) -> AsyncGenerator[RecordedPrompt]:
        """Each request to a model, checked against its hash."""
        if self.is_erased:
            raise Erased(f"the conversation with key {self.id} has been erased")
        last = await self.version_at(at)
        if last is not None and last > self.entry.version:
            raise NotFound(f"{self.id} has no version {last}")
        past = await self._past(ConversationId.parse(self.id), last)
        absent = ERASED if self.entry.recalled else _NOT_BUNDLED
        resolver = RequestResolver(self._quote, past, self._past, absent)
        for asked in past.requests.values():
            prompt = await resolver.prompt(asked)
            yield msgspec.structs.replace(prompt, body=self._whole(prompt.body))

    def check(self, seal: Seal | None, verdict: Verdict) -> Finding | None:
        """What is wrong with its chain, or has changed since `seal`. `verdict` gets the notes."""
        listed = self.entry
        sealed = seal.heads.get(listed.key) if seal else None
        position, last, count = START, None, 0
        try:
            for name, digest in _hashed(listed).items():
                if sha256(self._bundle.read(name)) != digest:
                    raise _Fault(f"{name} does not match its hash")
            for count, last in enumerate(self.commits(), 1):
                if last.is_tombstone and max(count, listed.commits) > 1:
                    raise last.damaged("is a tombstone, but is not alone")
                if not all(hash_of(each) in listed.attachments for each in last.attachments):
                    raise last.damaged("names an attachment that the bundle lacks")
                last.check_follows(position)
                position = last.position
                if (event := last.events[0]).type == "conversation.redacted":
                    verdict.add(listed.conversation, redaction_note(last, event).cause, lawful=True)
                if sealed and sealed.digest == position.digest:
                    sealed = None
        except Damaged as damage:
            line = count if last and last.position != position else count + 1
            return Finding(f"the commit on line {line} {damage.cause}")
        except (_Fault, *_UNREADABLE) as error:
            return Finding(f"cannot be read: {error}")
        if last is None or (position.version, count) != (listed.version, listed.commits):
            return Finding(f"ends at version {position.version}, not at {listed.version} as listed")
        if position.digest != listed.hash:
            return Finding("has been rewritten: its last commit does not have the listed hash")
        return (change_at_end(seal, listed.key, last) or REWRITTEN) if seal and sealed else None

    def commits(self) -> Iterator[Commit]:
        """Its commits, each checked by itself."""
        listed = self.entry
        cipher = Cipher(listed.secret) if listed.secret else None
        decoder, unproven = msgspec.json.Decoder(PortableRecord), set[PortableRecord]()
        with self._bundle.open(chain_name(listed.key)) as member:
            for number, line in enumerate(
                iter(lambda: member.readline(MAX_LINE_BYTES + 1), b""), 1
            ):
                if len(line) > MAX_LINE_BYTES:
                    raise _Fault(f"line {number} is longer than {MAX_LINE_BYTES:,} bytes")
                try:
                    stored = decoder.decode(line)
                except _MALFORMED:
                    raise _Fault(f"line {number} is not a stored commit") from None
                record = Record(listed.key, number, stored.header, stored.body)
                if stored.replaces:
                    commit = decode_restated(record, stored, cipher)
                    unproven.add(stored)
                else:
                    commit = decode_record(record, record.parse_header(), stored.blob, cipher)
                    unproven.difference_update(line for line, _ in commit.restated)
                key = commit.conversation if commit.is_tombstone else key_of(commit.conversation)
                if (commit.conversation, key) != (listed.conversation, listed.key):
                    raise record.damaged("belongs to another conversation")
                if (
                    commit.is_tombstone
                ):  # The manifest's signature vouches for the key that it names.
                    tombstone_signer(record)
                yield commit
        if unproven:
            raise _Fault("a commit has been replaced, and no redaction vouches for that")

    def _whole(self, value: Value) -> Value:
        held = (each for each in references(value) if hash_of(each) in self.entry.attachments)
        names = {each: attachment_name(self.entry.key, hash_of(each)) for each in held}
        data = {each: self._bundle.read(name).decode() for each, name in names.items()}
        return attached_again(value, data) if data else value

    @cached_property
    def recalled(self) -> dict[QuoteSource, str | None]:
        """The text that its requests quote, or None where that had been erased."""
        if self.entry.recalled is None:
            return {}
        member = self._bundle.read(recalled_name(self.entry.key))
        return {e.source: e.text for e in msgspec.json.decode(member, type=list[RecalledText])}

    async def _past(self, conversation: ConversationId, last: int | None = None) -> PastState:
        """This conversation or another of the bundle, folded up to a version."""
        past = PastState(conversation)
        for commit in self._bundle.conversation(str(conversation)).commits():
            if not past.take(commit, last):
                break
        return past

    async def _quote(self, place: QuoteSource) -> Quote | None:
        if self.entry.recalled:
            text = self.recalled.get(place)
            return None if text is None else Quote(place, text)
        # A bundle of release 0.1.0 has the text only if it has the source.
        source = self._bundle.entries.get(place.key)
        for commit in BundledChat(self._bundle, source).commits() if source else ():
            if commit.first_version <= place.version <= commit.position.version:
                return quote_from(place, commit.events[place.version - commit.first_version])
        return None


def _hashed(listed: ManifestEntry) -> dict[str, str]:
    """A conversation's members besides its chain, each with the hash that it must have."""
    hashes = {attachment_name(listed.key, digest): digest for digest in listed.attachments}
    return hashes | ({recalled_name(listed.key): listed.recalled} if listed.recalled else {})
