"""Verifies bundles, seals and receipts by docs/log-format.md. It uses none of the product."""

import hashlib
import json
import zipfile
import zlib
from base64 import b64decode, urlsafe_b64encode

from cryptography.hazmat.primitives.asymmetric.ed25519 import Ed25519PublicKey
from cryptography.hazmat.primitives.ciphers.aead import AESGCM


def hash_of(data):
    return urlsafe_b64encode(hashlib.sha256(data).digest()).decode().rstrip("=")


def check_signature(public_key, signature, data):
    key = Ed25519PublicKey.from_public_bytes(bytes.fromhex(public_key))
    key.verify(bytes.fromhex(signature), data)


def read_seal(text, public_key):
    seal = json.loads(text)
    signed = json.dumps(seal | {"signature": ""}, sort_keys=True, separators=(",", ":"))
    check_signature(public_key, seal["signature"], signed.encode())
    return seal["heads"]


def check_receipt(text, public_key):
    receipt = json.loads(text)
    blank = receipt | {"signature": ""}
    signed = json.dumps(blank, sort_keys=True, separators=(",", ":"), ensure_ascii=False)
    check_signature(public_key, receipt["signature"], f"chatledger receipt\n{signed}".encode())
    return receipt


def read_receipt(text, public_key):
    return [each["key"] for each in check_receipt(text, public_key)["conversations"]]


def read_bundle(path, public_key):
    """Each conversation's events, once all is checked."""
    with zipfile.ZipFile(path) as bundle:
        manifest = bundle.read("manifest.json")
        check_signature(public_key, bundle.read("manifest.sig").decode(), manifest)
        for listed in json.loads(manifest)["conversations"]:
            for name in listed.get("attachments", ()):
                assert hash_of(bundle.read(f"attachments/{listed['key']}/{name}")) == name
        return {
            listed["conversation"]: read_chain(
                listed, bundle.read(f"conversations/{listed['key']}.jsonl").splitlines()
            )
            for listed in json.loads(manifest)["conversations"]
        }


def unpacked(commit):
    """The deltas that a commit carries, each with its text."""
    if not (packed := commit.get("deltas")):
        return []
    lengths = [
        max(item, 0)
        if isinstance(item, int)
        else item.get("text", 0)
        if isinstance(item, dict)
        else 0
        for item in packed["items"]
    ]
    answer = next((event["message"] for event in commit["events"] if "message" in event), {})
    last_piece = commit["events"][0].get("text", "")
    said = (answer.get("content") or "").removesuffix(last_piece)
    text = packed.get("strings", {}).get("text") or said
    at, deltas = len(text) - sum(lengths), []
    assert at >= 0
    for length in lengths:
        deltas.append({"type": "turn.delta", "text": text[at : at + length]})
        at += length
    return deltas


def read_chain(listed, lines):
    events, version, last = [], 0, "-"
    replaced = []
    for line in map(json.loads, lines):
        number, _, first, previous, checksum, key_id = line["header"].split(" ")
        data = body = b64decode(line["body"])
        assert number in ("1", "2", "3")
        assert checksum == f"{zlib.crc32(body):08x}"
        if body.startswith(b'{"blob":'):
            data = b64decode(line["blob"])
            assert hash_of(data) == json.loads(body)["blob"]
        if key_id != "-":
            cipher = AESGCM(b64decode(listed["secret"]))
            data = cipher.decrypt(data[:12], data[12:], listed["key"].encode())
        commit = json.loads(data)
        assert commit["conversation"] == listed["conversation"]
        for reference in commit.get("attachments", ()):
            assert reference.split(":")[2] in listed["attachments"]
        if commit["events"][0]["type"] == "conversation.erased":
            assert (commit["conversation"], len(lines)) == (listed["key"], 1)
            if "signer" in (event := commit["events"][0]):
                blank = body.replace(event["signature"].encode(), b"")
                signed = f"chatledger tombstone\n{first} {previous}\n".encode() + blank
                check_signature(event["signer"], event["signature"], signed)
        else:
            assert hashlib.sha256(commit["conversation"].encode()).hexdigest()[:32] == listed["key"]
            assert (int(first), previous) == (version + 1, last)
        if "replaces" in line:
            replaced.append(line)
        elif (event := commit["events"][0])["type"] == "conversation.redacted":
            blank = data.replace(event["signature"].encode(), b"")
            signed = f"chatledger redaction\n{first} {previous}\n".encode() + blank
            check_signature(event["signer"], event["signature"], signed)
            replaced = [each for each in replaced if each not in commit["restates"]]
        carried = [*unpacked(commit), *commit["events"]]
        events += carried
        version = int(first) + len(carried) - 1
        last = line.get("replaces") or hash_of(line["header"].encode() + b"\n" + body)
    assert (version, len(lines), last) == (listed["version"], listed["commits"], listed["hash"])
    assert not replaced
    return events
