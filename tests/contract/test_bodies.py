"""Bodies may be compressed, and must have only one reading."""

import gzip
import zlib

import pytest
from backports import zstd

from tests.access.callers import ok
from tests.contract.apis import relayed, spelled
from tests.contract.conftest import conversations, history

LIMIT = 100_000


def zstd_without_a_size(content):
    """As a client that streams its body writes it."""
    return zstd.compress(content, options={zstd.CompressionParameter.content_size_flag: 0})


PACK = {"gzip": gzip.compress, "deflate": zlib.compress, "zstd": zstd_without_a_size}


@pytest.fixture(autouse=True)
def small_limit(monkeypatch, clean_environment):
    monkeypatch.setenv("CHATLEDGER_MAX_BODY_BYTES", str(LIMIT))


async def require_refusal(api, http, provider, status, content, encoding=None):
    answer = await api.post(http, content, encoding and {"Content-Encoding": encoding})
    assert (answer.status_code, api.is_error(answer.json())) == (status, True), answer.text
    assert (provider.requests, await conversations(http)) == ([], [])


@relayed
@pytest.mark.parametrize("encoding", PACK)
async def test_a_compressed_body_is_read(api, http, provider, encoding):
    sent = spelled(api.asking("Café"))

    ok(await api.post(http, PACK[encoding](sent), {"Content-Encoding": encoding}))

    assert provider.requests[0].content == sent
    assert (await history(http))[0] == ("user", "Café")


@relayed
async def test_the_size_limit_is_on_what_a_body_inflates_to(api, http, provider):
    for encoding, pack in PACK.items():
        bomb = pack(spelled(api.asking("a" * 50 * LIMIT)))
        assert len(bomb) < LIMIT
        await require_refusal(api, http, provider, 413, bomb, encoding)


@relayed
async def test_a_damaged_body_is_refused(api, http, provider):
    sent = spelled(api.asking())
    for encoding, pack in PACK.items():
        for damaged in (sent, pack(sent)[:-3]):
            await require_refusal(api, http, provider, 400, damaged, encoding)


@relayed
async def test_an_unknown_encoding_is_refused(api, http, provider):
    await require_refusal(api, http, provider, 400, spelled(api.asking()), "novel")


async def test_a_duplicate_key_is_refused(api, http, provider):
    sent = spelled(api.asking())
    for key, twice in [
        (b'"model"', b'"model": "other", "model"'),
        (b'"model"', b'"\\u006dodel": "other", "model"'),
        (b'"content"', b'"content": "Hidden", "content"'),
    ]:
        await require_refusal(api, http, provider, 400, sent.replace(key, twice))
