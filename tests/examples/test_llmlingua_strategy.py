from examples.llmlingua_strategy import converse
from tests.memory.story import contents, words


class FirstWords:
    """Stands in for `llmlingua.PromptCompressor`."""

    def __init__(self):
        self.texts = []

    def compress_prompt(self, text, rate):
        self.texts.append(text)
        return {"compressed_prompt": text[:10]}


async def test_older_messages_are_compressed_once_and_none_is_evicted(
    nats_url, provider, monkeypatch
):
    monkeypatch.setenv("CHATLEDGER_NATS_URL", nats_url)
    monkeypatch.setenv("OPENAI_BASE_URL", provider.url)
    monkeypatch.setenv("CHATLEDGER_MODEL", "scripted")
    compressor, questions = FirstWords(), [f"{number} {words(120)}" for number in range(8)]
    await converse(compressor, questions)

    sent = contents(provider.requests[-1].body["messages"])
    assert (len(sent), sent[0], sent[-1]) == (15, questions[0][:10], questions[-1])
    assert len(compressor.texts) == len(set(compressor.texts))
