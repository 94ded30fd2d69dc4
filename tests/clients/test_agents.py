"""Real coding agents work through the gateway as if it were not there, and all is recorded."""

import json
import shutil

import pytest

from tests.clients.agents import (
    AFTER,
    Aider,
    ClaudeCode,
    Codex,
    CodexOverChat,
    CodexOverWebSocket,
    CodexOverWebSocketAndChat,
    CodexWithLocalModel,
    CodexWithToolSearch,
    CodexWithToolSearchOverChat,
    CodexWithZstd,
    Opencode,
    QwenCode,
    call,
)
from tests.clients.program import ROOT, SECONDS
from tests.rig.provider import Gate
from tests.rig.waiting import eventually_sync

WITH_SUB_AGENTS = [Codex, CodexOverWebSocket, CodexOverChat, ClaudeCode, Opencode, QwenCode]
AGENTS = [*WITH_SUB_AGENTS, Aider]
WITH_OTHER_TOOLS = [CodexWithToolSearch, CodexWithToolSearchOverChat]


def for_each(*kinds):
    return pytest.mark.parametrize("kind", kinds)


def asked_for(chat, agent):
    """The purposes of a conversation's threads, without the agent's own side calls."""
    return [purpose for purpose in chat.purposes if purpose not in agent.side_calls]


@for_each(*AGENTS, *WITH_OTHER_TOOLS, CodexWithZstd, CodexOverWebSocketAndChat)
def test_an_agent_edits_a_file(agent, route):
    agent.script_edit("Mend the greeting", "The greeting is mended.")

    assert "The greeting is mended." in agent.ask("Mend the greeting")

    assert agent.file.read_text() == f"{AFTER}\n"
    route.check()
    chat = route.conversation("Mend the greeting")
    chat.assert_says("Mend the greeting", "The greeting is mended.")
    assert (chat.branches, asked_for(chat, agent)) == (1, [])


@for_each(*AGENTS, *WITH_OTHER_TOOLS)
def test_a_session_is_resumed(agent, model, route):
    agent.script_edit("Mend the greeting", "The greeting is mended.")
    second = model.on("What did you mend", "A missing letter.")
    agent.ask("Mend the greeting")

    assert "A missing letter." in agent.ask("What did you mend?", resume=True)

    assert "The greeting is mended." in second.history
    route.check()
    chat = route.conversation("Mend the greeting")
    chat.assert_says("Mend the greeting", "is mended.", "What did you mend?", "A missing letter.")
    assert (chat.branches, asked_for(chat, agent)) == (1, [])


@for_each(*WITH_SUB_AGENTS, *WITH_OTHER_TOOLS, CodexWithLocalModel)
def test_a_sub_agent_reports_to_its_parent(agent, model, route):
    agent.script_delegation("Have the swans counted", task="Count the swans on the lake")
    model.on("Count the swans on the lake", "I saw seven swans.")
    model.on("I saw seven swans.", "The lake has seven.")

    assert "The lake has seven." in agent.ask("Have the swans counted")

    route.check()
    if agent.names_its_session:
        chat = route.conversation("Have the swans counted")
        assert asked_for(chat, agent) == ["agent"]
        counter = chat.thread("agent")
    else:  # Nothing in the sub-agent's requests tells whose it is.
        chat, counter = route.recorded()
    chat.assert_says("Have the swans counted", "The lake has seven.")
    assert [each["role"] for each in counter.holding("I saw seven swans.")] == ["assistant"]
    handed_back = [each["role"] for each in chat.holding("I saw seven swans.")]
    assert handed_back in (["tool"], ["user"], ["tool", "user"])  # Codex may send it both ways.
    assert (chat.branches, counter.branches, counter.holding("The lake has")) == (1, 1, [])


@for_each(*AGENTS, CodexWithZstd)
def test_a_session_goes_on_after_compaction(agent, model, route):
    model.on("Tell me about herons", "Herons stand still. " * 1000)
    after = model.on("And what about storks", "Storks travel far.")
    agent.ask("Tell me about herons")

    output = agent.compact_and_ask("And what about storks?", summary="We spoke of wading birds.")

    assert "Storks travel far." in output
    assert "We spoke of wading birds." in after.history
    assert "Herons stand still." not in after.history
    route.check()
    if agent.names_its_session:
        chat = later = route.conversation("Tell me about herons")
    else:  # Its next request has no exchange left that the ledger has recorded.
        chat, later = route.recorded()
    chat.assert_says("Tell me about herons", "Herons stand still.")
    later.assert_says("And what about storks?", "Storks travel far.")
    is_by_provider = agent.provider_api == "responses" and bool(chat.holding("compaction_trigger"))
    assert (chat.branches, asked_for(chat, agent)) == (1, [] if is_by_provider else ["compaction"])


@for_each(*AGENTS)
def test_a_session_goes_on_after_an_interruption(agent, model, route):
    story = model.on("Tell me a long saga", "Once there was a heron.\n", Gate(), "It flew off.")
    after = model.on("Make it a short saga", "A heron came and went.")
    model.on("Name a wading bird", "The stork, which nests on roofs and winters in Africa. " * 2)
    agent.ask("Name a wading bird")
    agent.program.start(*agent.arguments("Tell me a long saga", resume=True))
    eventually_sync(lambda: route.has_delivered("a heron.") or not agent.program.running, SECONDS)
    assert agent.program.running, agent.program.output

    agent.program.interrupt()

    eventually_sync(lambda: story.requests[0].closed)
    assert "A heron came and went." in agent.ask("Make it a short saga", resume=True)
    assert "Tell me a long saga" in after.history
    route.check()
    chat = route.conversation("Name a wading bird")
    chat.assert_says("The stork", "Once there was", "a short saga", "came and went")
    # qwen-code drops the stopped answer and joins both questions, which is an edit of the first.
    assert len(chat.holding("a long saga")) == 1 + isinstance(agent, QwenCode)
    assert chat.holding("Once there was")[0]["status"] == "cancelled"
    assert asked_for(chat, agent) == []


@for_each(Opencode)
def test_opencode_gets_a_title_beside_its_answer(agent, model, route):
    model.on("Name a wading bird", "The heron.")

    assert "The heron." in agent.ask("Name a wading bird")

    assert "Name a wading bird" in agent.title.history
    route.check()
    chat = route.conversation("Name a wading bird")
    assert (chat.row["title"], chat.purposes) == ("A small task", ["title"])
    assert chat.holding("title generator") == []
    query = {"project": route.project, "table": "conversations", "format": "jsonl"}
    (example,) = route.gateway.admin.get("/api/export", params=query).text.splitlines()
    prompt, *said = json.loads(example)["messages"]
    assert prompt["content"].startswith("You are opencode")
    assert [each["content"].strip('"') for each in said] == ["Name a wading bird", "The heron."]


@for_each(ClaudeCode)
def test_three_sub_agents_run_together_as_three_threads(agent, model, route):
    gate, birds = Gate(), ["swans", "geese", "ducks"]
    order = {"description": "Count", "run_in_background": False}
    calls = [call(f"call_{bird}", "Agent", prompt=f"Tally the {bird}", **order) for bird in birds]
    model.on("Have the birds counted", *calls)
    for bird in birds:
        model.on(f"Tally the {bird}", gate, f"I saw seven {bird}.")
    model.on("I saw seven", "The lake has many birds.")

    agent.program.start(*agent.arguments("Have the birds counted"))
    eventually_sync(lambda: gate.arrivals == 3, SECONDS)
    gate.open()
    eventually_sync(lambda: not agent.program.running, SECONDS)

    route.check()
    chat = route.conversation("Have the birds counted")
    chat.assert_says("Have the birds counted", "The lake has many birds.")
    assert (chat.branches, chat.purposes) == (1, ["agent"] * 3)
    by_task = {thread.row["preview"]: thread for thread in chat.threads}
    for bird in birds:
        by_task[f"Tally the {bird}"].assert_says(f"Tally the {bird}", f"I saw seven {bird}.")
        chat.assert_says(f"I saw seven {bird}.")


@for_each(ClaudeCode)
def test_two_sessions_of_one_person_have_one_user(agent, model, route):
    model.on("Name a wading bird", "The heron.")

    for _ in range(2):
        agent.ask("Name a wading bird")

    route.check()
    device = json.loads(model.rules[0].requests[0].body["metadata"]["user_id"])["device_id"]
    assert [chat.row["user"] for chat in route.recorded()] == [device, device]


@for_each(Aider)
def test_aider_gets_a_commit_message_beside_its_answer(agent, route):
    agent.script_edit("Mend the greeting", "The greeting is mended.")

    agent.ask("Mend the greeting")

    assert agent.git("log", "-1", "--format=%s") == "Spell the greeting right\n"
    route.check()
    chat = route.conversation("Mend the greeting")
    chat.thread("commit_message").assert_says("Spell the greeting right")


@for_each(*WITH_OTHER_TOOLS)
def test_codex_shows_its_model_a_picture_in_a_tool_result(agent, model, route):
    picture = shutil.copy(min((ROOT / "docs" / "images").glob("*.png")), agent.program.work)
    model.on("Describe the picture", agent.call("call_view", None, "view_image", path=picture))
    seen = model.on("call_view", "It is a screenshot.")

    assert "It is a screenshot." in agent.ask("Describe the picture")

    assert "data:image/" in seen.history
    route.check()
    route.conversation("Describe the picture").assert_says("image_url", "It is a screenshot.")


@for_each(CodexOverWebSocket)
def test_codex_stays_on_its_websocket(agent, model, route):
    model.on("Name a wading bird", "The heron.")

    assert "The heron." in agent.ask("Name a wading bird")

    assert {each.method for each in route.front} == {"GET", "MESSAGE"}
    route.check()
    route.conversation("Name a wading bird").assert_says("Name a wading bird", "The heron.")


@for_each(CodexWithZstd)
def test_codex_compresses_its_requests(agent, model, route):
    model.on("Name a wading bird", "The heron.")

    assert "The heron." in agent.ask("Name a wading bird")

    assert route.front[-1].headers["content-encoding"] == "zstd"
    route.check()
    route.conversation("Name a wading bird").assert_says("Name a wading bird", "The heron.")
