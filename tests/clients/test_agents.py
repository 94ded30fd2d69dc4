"""Real coding agents do their work through the gateway as if it were not there."""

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
)
from tests.clients.program import ROOT, SECONDS
from tests.rig.provider import Gate
from tests.rig.waiting import eventually_sync

WITH_SUB_AGENTS = [Codex, CodexOverWebSocket, CodexOverChat, ClaudeCode, Opencode, QwenCode]
AGENTS = [*WITH_SUB_AGENTS, Aider]
WITH_OTHER_TOOLS = [CodexWithToolSearch, CodexWithToolSearchOverChat]


def for_each(*kinds):
    return pytest.mark.parametrize("kind", kinds)


@for_each(*AGENTS, *WITH_OTHER_TOOLS, CodexWithZstd, CodexOverWebSocketAndChat)
def test_an_agent_edits_a_file(agent, route):
    agent.script_edit("Mend the greeting", "The greeting is mended.")

    assert "The greeting is mended." in agent.ask("Mend the greeting")

    assert agent.file.read_text() == f"{AFTER}\n"
    route.check()


@for_each(*AGENTS, *WITH_OTHER_TOOLS)
def test_a_session_is_resumed(agent, model, route):
    agent.script_edit("Mend the greeting", "The greeting is mended.")
    second = model.on("What did you mend", "A missing letter.")
    agent.ask("Mend the greeting")

    assert "A missing letter." in agent.ask("What did you mend?", resume=True)

    assert "The greeting is mended." in second.history
    route.check()


@for_each(*WITH_SUB_AGENTS, *WITH_OTHER_TOOLS, CodexWithLocalModel)
def test_a_sub_agent_reports_to_its_parent(agent, model, route):
    agent.script_delegation("Have the swans counted", task="Count the swans on the lake")
    model.on("Count the swans on the lake", "I saw seven swans.")
    model.on("I saw seven swans.", "The lake has seven.")

    assert "The lake has seven." in agent.ask("Have the swans counted")

    route.check()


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


@for_each(*AGENTS)
def test_a_session_goes_on_after_an_interruption(agent, model, route):
    story = model.on("Tell me a long saga", "Once there was a heron.\n", Gate(), "It flew off.")
    after = model.on("Make it a short saga", "A heron came and went.")
    agent.program.start(*agent.arguments("Tell me a long saga"))
    eventually_sync(lambda: route.has_delivered("a heron.") or not agent.program.running, SECONDS)
    assert agent.program.running, agent.program.output

    agent.program.interrupt()

    eventually_sync(lambda: story.requests[0].closed)
    assert "A heron came and went." in agent.ask("Make it a short saga", resume=True)
    assert "Tell me a long saga" in after.history
    route.check()


@for_each(Opencode)
def test_opencode_gets_a_title_beside_its_answer(agent, model, route):
    model.on("Name a wading bird", "The heron.")

    assert "The heron." in agent.ask("Name a wading bird")

    assert "Name a wading bird" in agent.title.history
    route.check()


@for_each(Aider)
def test_aider_gets_a_commit_message_beside_its_answer(agent, route):
    agent.script_edit("Mend the greeting", "The greeting is mended.")

    agent.ask("Mend the greeting")

    assert agent.git("log", "-1", "--format=%s") == "Spell the greeting right\n"
    route.check()


@for_each(*WITH_OTHER_TOOLS)
def test_codex_shows_its_model_a_picture_in_a_tool_result(agent, model, route):
    picture = shutil.copy(min((ROOT / "docs" / "images").glob("*.png")), agent.program.work)
    model.on("Describe the picture", agent.call("call_view", None, "view_image", path=picture))
    seen = model.on("call_view", "It is a screenshot.")

    assert "It is a screenshot." in agent.ask("Describe the picture")

    assert "data:image/" in seen.history
    route.check()


@for_each(CodexOverWebSocket)
def test_codex_stays_on_its_websocket(agent, model, route):
    model.on("Name a wading bird", "The heron.")

    assert "The heron." in agent.ask("Name a wading bird")

    assert {each.method for each in route.front} == {"GET", "MESSAGE"}
    route.check()


@for_each(CodexWithZstd)
def test_codex_compresses_its_requests(agent, model, route):
    model.on("Name a wading bird", "The heron.")

    assert "The heron." in agent.ask("Name a wading bird")

    assert route.front[-1].headers["content-encoding"] == "zstd"
    route.check()
