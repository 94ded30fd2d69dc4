"""A coding agent's session, as its requests reach a running gateway."""

from concurrent.futures import ThreadPoolExecutor

from chatledger.domain.wire.responses import messages_of
from tests.rig.provider import Gate, ToolCall
from tests.rig.waiting import eventually_sync
from tests.web.tab import path_of

PRICES = {"*": {"input": 1000, "output": 2000}}
INSTRUCTIONS = "You are a careful agent. " + "Work in small steps. " * 40 + "END OF INSTRUCTIONS"
REMINDER = f"<system-reminder>\n{'Mind the style guide. ' * 40}END OF REMINDER</system-reminder>"
TITLE_PROMPT = "Name this chat. " + "Use few words. " * 40 + "END OF PROMPT"
TOOLS = {"type": "additional_tools", "role": "developer", "tools": []}
RAW_ITEM = '"type":"additional_tools"'
CALLS = 7


def user(*texts):
    return {"role": "user", "content": [{"type": "text", "text": text} for text in texts]}


def asker(admin, name):
    def ask(messages, headers=(), model="scripted"):
        response = admin.post(
            "/v1/chat/completions",
            json={"model": model, "messages": messages},
            headers={"X-Conversation-Id": name, **dict(headers)},
        )
        return response.raise_for_status().json()["choices"][0]["message"]

    return ask


def work(admin, provider, name):
    """A question that a sub-agent helps with, a side call, and two answers side by side."""
    ask, system = asker(admin, name), {"role": "system", "content": INSTRUCTIONS}
    history = [system, user(REMINDER, "Have the swans counted")]
    provider.queue(ToolCall("delegate", '{"task": "swans"}'))
    history.append(ask(history))

    sub_agent = {"x-claude-code-session-id": "s", "x-claude-code-agent-id": "counter"}
    own = [system, user(REMINDER, "Count the swans on the lake")]
    provider.queue(ToolCall("binoculars", id="call_2"))
    own += [ask(own, sub_agent), {"role": "tool", "tool_call_id": "call_2", "content": "7 white"}]
    provider.queue("I saw seven swans.")
    ask(own, sub_agent)

    history.append({"role": "tool", "tool_call_id": "call_1", "content": "The count is 7"})
    provider.queue("The lake has seven.")
    history.append(ask(history))
    provider.queue("birds, lakes")
    ask([user(TITLE_PROMPT)], {"X-Chatledger-Side": "tags"})

    history.append(user("And the geese?"))
    provider.queue(gate := Gate(), "No geese.")
    provider.queue("Two geese.")
    with ThreadPoolExecutor() as pool:
        first = pool.submit(ask, history)
        try:
            eventually_sync(lambda: gate.arrivals)
            ask(history, model="other")
        finally:
            gate.open()
        first.result()


def send_items(admin, name):
    """The messages of a Responses request that has an item which is no message."""
    messages = messages_of([TOOLS, {"role": "user", "content": "Mend it"}])
    admin.post(f"{path_of(name)}/messages", json={"messages": messages}).raise_for_status()
