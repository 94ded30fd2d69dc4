"""Checking a bundle, with no server and no data dir. Nothing in it is trusted or unpacked."""

import zlib
from collections import Counter
from collections.abc import Iterator
from pathlib import Path
from typing import IO
from zipfile import ZIP_DEFLATED, ZIP_STORED, BadZipFile, ZipFile

import msgspec

from chatledger.audit.bundle import (
    MANIFEST,
    SIGNATURE,
    BundleManifest,
    ManifestEntry,
    attachment_name,
    chain_name,
    recalled_name,
)
from chatledger.audit.seal import REWRITTEN, Finding, Seal, change_at_end, redaction_note
from chatledger.domain.attachments import hash_of
from chatledger.domain.ids import key_of
from chatledger.domain.values import sha256
from chatledger.errors import InvalidInput
from chatledger.log.codec import decode_record, decode_restated
from chatledger.log.commit import START, Commit, Damaged, PortableRecord, Record
from chatledger.log.encryption import Cipher
from chatledger.log.signing import public_keys, signature_fault, tombstone_signer
from chatledger.views.runner.rebuild import OnProgress
from chatledger.views.runner.verify import Problem, Verdict

MAX_MANIFEST_BYTES = 256 * 2**20
MAX_LINE_BYTES = 256 * 2**20
"""Above the largest commit in base64."""

_MALFORMED = (msgspec.DecodeError, UnicodeDecodeError, RecursionError)
_UNREADABLE = (BadZipFile, zlib.error, EOFError, NotImplementedError, OSError, ValueError)
_ENCRYPTED_MEMBER = 1


class _Fault(Exception):
    """What is wrong with a member."""


def verify_bundle(
    path: str | Path,
    *,
    seal: Seal | None = None,
    public_key: str | None = None,
    on_progress: OnProgress | None = None,
) -> Verdict:
    """Check the signature and every chain, and hold each conversation to `seal` if it is in it.

    If the two were signed by different keys, `public_key` names both, with a comma between.
    """
    trusted = public_keys(public_key)
    with Path(path).open("rb") as file:
        try:
            bundle = ZipFile(file)
            data, signature = read_member(bundle, MANIFEST), read_member(bundle, SIGNATURE).decode()
            manifest = msgspec.json.decode(data, type=BundleManifest)
        except (_Fault, *_UNREADABLE, *_MALFORMED) as error:
            raise InvalidInput(f"{path} is not a bundle, or is damaged: {error}") from None
        listed = manifest.conversations
        verdict = Verdict(len(listed), sum(each.commits for each in listed), [])
        if fault := signature_fault(data, signature, manifest.public_key, trusted):
            verdict.add("the manifest", fault)
        if seal and (fault := seal.fault(trusted or [manifest.public_key])):
            verdict.add("the seal", fault)
        verdict.problems.extend(_unlisted_members(bundle, listed))
        for done, each in enumerate({each.key: each for each in listed}.values(), 1):
            if change := _check(bundle, each, seal, verdict):
                verdict.add(each.conversation, change.cause, lawful=change.lawful)
            if on_progress:
                on_progress(done, len(listed))
    return verdict


def _unlisted_members(bundle: ZipFile, listed: list[ManifestEntry]) -> Iterator[Problem]:
    """Another program could show these members, and nothing here has checked them."""
    names = Counter(name for name in bundle.namelist() if name != "conversations/")
    expected = Counter({MANIFEST, SIGNATURE, *(chain_name(each.key) for each in listed)})
    expected.update({attachment_name(e.key, digest) for e in listed for digest in e.attachments})
    expected.update({recalled_name(each.key) for each in listed if each.recalled})
    for name in names - expected:
        yield Problem(name[:200], "is in the bundle, but not in its manifest")


def _check(
    bundle: ZipFile, listed: ManifestEntry, seal: Seal | None, verdict: Verdict
) -> Finding | None:
    sealed = seal.heads.get(listed.key) if seal else None
    position, last, count = START, None, 0
    hashed = {attachment_name(listed.key, digest): digest for digest in listed.attachments}
    if listed.recalled:
        hashed[recalled_name(listed.key)] = listed.recalled
    try:
        for name, digest in hashed.items():
            if sha256(read_member(bundle, name)) != digest:
                raise _Fault(f"{name} does not match its hash")
        for count, last in enumerate(read_commits(bundle, listed), 1):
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


def read_commits(bundle: ZipFile, listed: ManifestEntry) -> Iterator[Commit]:
    """A listed conversation's commits, each checked by itself."""
    cipher = Cipher(listed.secret) if listed.secret else None
    decoder, unproven = msgspec.json.Decoder(PortableRecord), set[PortableRecord]()
    with _open(bundle, chain_name(listed.key)) as member:
        for number, line in enumerate(iter(lambda: member.readline(MAX_LINE_BYTES + 1), b""), 1):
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
            if commit.is_tombstone:  # The manifest's signature vouches for the key that it names.
                tombstone_signer(record)
            yield commit
    if unproven:
        raise _Fault("a commit has been replaced, and no redaction vouches for that")


def read_member(bundle: ZipFile, name: str) -> bytes:
    """A whole member, unless it is too large."""
    with _open(bundle, name) as member:
        if bundle.getinfo(name).file_size > MAX_MANIFEST_BYTES:
            raise _Fault(f"{name} is larger than {MAX_MANIFEST_BYTES:,} bytes")
        return member.read(MAX_MANIFEST_BYTES)


def _open(bundle: ZipFile, name: str) -> IO[bytes]:
    try:
        member = bundle.getinfo(name)
    except KeyError:
        raise _Fault(f"{name} is missing") from None
    # zipfile bounds what one read unpacks only for these two methods.
    is_plain = member.compress_type in (ZIP_STORED, ZIP_DEFLATED)
    if not is_plain or member.flag_bits & _ENCRYPTED_MEMBER:
        raise _Fault(f"{name} is neither stored nor deflated")
    return bundle.open(member)
