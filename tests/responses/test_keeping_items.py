import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from chatledger.domain.prompt.wire import for_log, items_of
from chatledger.domain.values import decode, encode
from chatledger.domain.wire.responses import messages_of
from chatledger.models.providers import Providers
from chatledger.settings import load_settings
from chatledger_services.gateway.v1.registry import APIS

texts = st.text("ab $", max_size=40)
names = st.sampled_from(["$", "$$", "span", "text", "extra"])
extras = st.recursive(
    texts, lambda inner: st.dictionaries(names, inner) | st.lists(inner), max_leaves=4
)


def shaped(kind, **fields):
    return st.fixed_dictionaries({"type": st.just(kind), **fields}, optional={"extra": extras})


parts = st.lists(
    shaped("input_text", text=texts) | shaped("input_image", image_url=texts), max_size=3
)
items = st.one_of(
    shaped("message", role=st.sampled_from(["user", "assistant"]), content=texts | parts),
    shaped("reasoning", summary=parts),
    shaped("function_call", call_id=texts, name=texts, arguments=texts),
    shaped("function_call_output", call_id=texts, output=texts | parts),
    shaped("acme:item"),
)


@settings(max_examples=100, derandomize=True, deadline=None)
@given(st.lists(items, max_size=6))
def test_items_come_back_from_the_log_as_they_came(sent):
    stored = decode(encode([for_log(message) for message in messages_of(sent)]))
    assert [item for message in stored for item in items_of(message, "responses")] == sent


def test_a_hosted_shells_result_is_part_of_the_answer():
    call = {"type": "shell_call", "call_id": "c", "action": {"commands": ["ls"]}}
    result = {"type": "shell_call_output", "call_id": "c", "output": []}
    hosted = call | {"environment": {"type": "container_reference"}}

    assert [message["role"] for message in messages_of([call, result])] == ["assistant", "tool"]
    assert [message["role"] for message in messages_of([hosted, result])] == ["assistant"]


@pytest.mark.parametrize(
    ("given_settings", "name", "speaks"),
    [
        ({"openai_api_key": "k"}, None, "responses"),
        ({"openai_base_url": "https://api.openai.com/v1/"}, None, "responses"),
        ({"openai_api_key": "k", "provider_api": "chat"}, None, "chat"),
        ({"openai_base_url": "http://localhost:1/v1"}, None, "chat"),
        ({"model": "echo"}, None, "chat"),
        ({"providers": {"openai": {}}}, "openai", "responses"),
        ({"providers": {"anthropic": {}}}, "anthropic", "anthropic"),
        ({"providers": {"ollama": {}}, "provider_api": "responses"}, "ollama", "chat"),
        ({"providers": {"ollama": {"api": "responses"}}}, "ollama", "responses"),
    ],
)
def test_what_a_provider_speaks(given_settings, name, speaks):
    providers = Providers(load_settings(**given_settings))
    spoken = [api.name for api in APIS if api.is_spoken_by(name, providers)]
    assert (spoken or ["chat"]) == [speaks]
