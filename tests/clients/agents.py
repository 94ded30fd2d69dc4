"""How to run each coding agent, and what its model must say to make it do each thing.

A `script_` method adds rules to the model. The words of a cue that come from an agent's own prompt
are the fewest that tell its request apart.
"""

import json
import re
import subprocess
from datetime import UTC, datetime

from tests.rig.provider import Finish, Reasoning, ToolCall

FILE, BEFORE, AFTER = "greeting.txt", "Helo", "Hello"
PATCH = f"*** Begin Patch\n*** Update File: {FILE}\n@@\n-{BEFORE}\n+{AFTER}\n*** End Patch\n"
THOUGHT = Reasoning("A letter is missing.")


def call(call_id, name, /, **arguments):
    return ToolCall(name, json.dumps(arguments), call_id)


class Agent:
    """An agent in a git repository that holds one file, with a typo in it."""

    recipe = None
    provider_api = "chat"
    translated = False
    """It speaks an API that its provider does not."""
    names_its_session = True
    side_calls = ()
    """The purposes of the requests that it may make unasked."""
    env = ()
    options = ()
    resume_option = "--continue"

    def __init__(self, program, model):
        self.program, self.model = program, model
        self.file = program.work / FILE
        self.file.write_text(f"{BEFORE}\n")
        program.env.update(self.env)
        program.write_at_home(".gitconfig", "[user]\nname = Ada\nemail = ada@example.com\n")
        for command in (
            ["init", "--initial-branch=main"],
            ["add", FILE],
            ["commit", "--message", "Greet"],
        ):
            self.git(*command)
        self.prepare()

    def prepare(self):
        """Write its settings, and script the requests that it makes unasked."""

    def git(self, *arguments):
        where = {"cwd": self.program.work, "env": self.program.env}
        return subprocess.check_output(["git", *arguments], text=True, **where)

    def arguments(self, question, resume=False):
        return [question, *self.options, *([self.resume_option] if resume else [])]

    def ask(self, question, resume=False):
        return self.program.run(*self.arguments(question, resume))

    def fill_context(self, tokens):
        """Add a turn whose usage says that the history has grown to this size."""
        usage = {"prompt_tokens": tokens, "completion_tokens": 0, "total_tokens": tokens}
        self.model.on("Fill the context", "It is fuller now.", Finish(usage=usage))
        self.ask("Fill the context", resume=True)


class Codex(Agent):
    """Codex with its default model, whose tools all come in namespaces, in an input item."""

    recipe = "Codex"
    provider_api = "responses"
    options = ("--sandbox", "workspace-write")
    settings = (
        "approval_policy=never",
        "analytics.enabled=false",
        "check_for_update_on_startup=false",
        "features.apps=false",
        "features.plugins=false",
    )

    def arguments(self, question, resume=False, settings=()):
        overrides = [f"--config={each}" for each in (*self.settings, *settings)]
        return [*self.options, *overrides, *(["resume", "--last"] if resume else []), question]

    def script_edit(self, question, answer):
        code = f"text(await tools.apply_patch({json.dumps(PATCH)}))"
        self.model.on(question, THOUGHT, self.custom_call("call_edit", "functions", "exec", code))
        self.model.on("call_edit", answer)

    def script_delegation(self, question, task):
        spawn = {"task_name": "counter", "message": task}
        self.model.on(question, self.call("call_spawn", "collaboration", "spawn_agent", **spawn))
        self.model.on("call_spawn", self.call("call_wait", "collaboration", "wait_agent"))

    def compact_and_ask(self, question, summary):
        self.model.on_side("CHECKPOINT COMPACTION", summary)
        sealed = {"type": "compaction", "encrypted_content": summary}
        self.model.on_side("compaction_trigger", sealed)
        limit = ["model_auto_compact_token_limit=5"]
        return self.program.run(*self.arguments(question, resume=True, settings=limit))

    def call(self, call_id, namespace, name, /, **arguments):
        item = {"type": "function_call", "arguments": json.dumps(arguments)}
        return item | _naming(call_id, namespace, name)

    def custom_call(self, call_id, namespace, name, text):
        return {"type": "custom_tool_call", "input": text} | _naming(call_id, namespace, name)

    def search_call(self, call_id, query):
        search = {"type": "tool_search_call", "execution": "client", "arguments": {"query": query}}
        return search | {"call_id": call_id}


def _naming(call_id, namespace, name):
    return {"call_id": call_id, "name": name} | ({"namespace": namespace} if namespace else {})


class CodexOverWebSocket(Codex):
    recipe = "Codex over WebSocket"


class CodexWithZstd(Codex):
    """Codex compresses only for a provider named OpenAI, and only while it is signed in.

    So it gets a made-up sign-in, whose token is the ledger's key.
    """

    settings = (*Codex.settings, "model_providers.chatledger.name=OpenAI")

    def prepare(self):
        config = self.program.home / ".codex/config.toml"
        config.write_text(
            config.read_text().replace('env_key = "KEY"', "requires_openai_auth = true")
        )
        key, empty_jwt = self.program.env["KEY"], "e30.e30.e30"
        tokens = {"id_token": empty_jwt, "access_token": key, "refresh_token": "none"}
        now = datetime.now(UTC).isoformat()
        sign_in = {"auth_mode": "chatgpt", "tokens": tokens, "last_refresh": now}
        self.program.write_at_home(".codex/auth.json", json.dumps(sign_in))


class CodexWithToolSearch(Codex):
    """With this model, `apply_patch` is a tool of its own, and others must be searched for."""

    options = (*Codex.options, "--model", "gpt-5.5")

    def script_edit(self, question, answer):
        self.model.on(question, THOUGHT, self.custom_call("call_edit", None, "apply_patch", PATCH))
        self.model.on("call_edit", answer)

    def script_delegation(self, question, task):
        self.model.on(question, self.search_call("call_search", "spawn agent"))
        self.script_spawn("call_search", task)

    def script_spawn(self, cue, task):
        def wait(request):
            agent_id = re.search(r"agent_id\W+([0-9a-f-]{36})", json.dumps(request.body))[1]
            return self.call("call_wait", "multi_agent_v1", "wait_agent", targets=[agent_id])

        self.model.on(cue, self.call("call_spawn", "multi_agent_v1", "spawn_agent", message=task))
        self.model.on("call_spawn", wait)


class OverChat:
    """Mixin for a Codex whose provider has only chat completions.

    These are the names and arguments under which the ledger offers that provider Codex's tools.
    """

    provider_api = "chat"
    translated = True

    def call(self, call_id, namespace, name, /, **arguments):
        return call(call_id, f"{namespace}__{name}" if namespace else name, **arguments)

    def custom_call(self, call_id, namespace, name, text):
        return self.call(call_id, namespace, name, input=text)

    def search_call(self, call_id, query):
        return call(call_id, "tool_search", query=query)


class CodexOverChat(OverChat, Codex):
    pass


class CodexWithToolSearchOverChat(OverChat, CodexWithToolSearch):
    pass


class CodexOverWebSocketAndChat(OverChat, CodexOverWebSocket):
    pass


class CodexWithLocalModel(OverChat, CodexWithToolSearch):
    """A model that Codex does not know gets every tool at once, and a hosted web search."""

    options = (*Codex.options, "--model", "qwen3")

    def script_delegation(self, question, task):
        self.script_spawn(question, task)


class ClaudeCode(Agent):
    recipe = "Claude Code"
    env = (("CLAUDE_CODE_DISABLE_NONESSENTIAL_TRAFFIC", "1"),)
    options = ("--permission-mode", "acceptEdits")

    def script_edit(self, question, answer):
        path, change = str(self.file), {"old_string": BEFORE, "new_string": AFTER}
        self.model.on(question, THOUGHT, call("call_read", "Read", file_path=path))
        self.model.on("call_read", call("call_edit", "Edit", file_path=path, **change))
        self.model.on("call_edit", answer)

    def script_delegation(self, question, task):
        order = {"description": "Count", "prompt": task, "run_in_background": False}
        self.model.on(question, call("call_spawn", "Agent", **order))

    def compact_and_ask(self, question, summary):
        self.model.on_side("a <summary> block", f"<summary>{summary}</summary>")
        self.ask("/compact", resume=True)
        return self.ask(question, resume=True)


class Opencode(Agent):
    recipe = "opencode"
    side_calls = ("title",)
    env = (("OPENCODE_DISABLE_AUTOUPDATE", "1"), ("OPENCODE_DISABLE_MODELS_FETCH", "1"))

    def prepare(self):
        self.title = self.model.on_side("title generator", "A small task")

    def script_edit(self, question, answer):
        path, change = str(self.file), {"oldString": BEFORE, "newString": AFTER}
        self.model.on(question, THOUGHT, call("call_read", "read", filePath=path))
        self.model.on("call_read", call("call_edit", "edit", filePath=path, **change))
        self.model.on("call_edit", answer)

    def script_delegation(self, question, task):
        order = {"description": "Count", "prompt": task, "subagent_type": "general"}
        self.model.on(question, call("call_spawn", "task", **order))

    def compact_and_ask(self, question, summary):
        """`opencode run` has no command for it, so an answer says that the context is full."""
        self.model.on_side("summarization agent", summary)
        self.model.on("Continue if you have", "Nothing is left to do.")
        self.fill_context(127_000)
        return self.ask(question, resume=True)


class QwenCode(Agent):
    recipe = "qwen-code"
    names_its_session = False
    side_calls = ("memory",)
    options = ("--approval-mode", "auto-edit")

    def prepare(self):
        quiet = {
            "privacy": {"usageStatisticsEnabled": False},
            "general": {"enableAutoUpdate": False},
        }
        self.program.write_at_home(".qwen/settings.json", json.dumps(quiet))
        self.model.on_side("Managed memory has", "Nothing is worth remembering.")

    def script_edit(self, question, answer):
        path, change = str(self.file), {"old_string": BEFORE, "new_string": AFTER}
        self.model.on(question, THOUGHT, call("call_read", "read_file", file_path=path))
        self.model.on("call_read", call("call_edit", "edit", file_path=path, **change))
        self.model.on("call_edit", answer)

    def script_delegation(self, question, task):
        order = {"description": "Count", "prompt": task, "run_in_background": False}
        self.model.on(question, call("call_spawn", "agent", **order))

    def compact_and_ask(self, question, summary):
        self.model.on_side(
            "component that summarizes", f"<state_snapshot>{summary}</state_snapshot>"
        )
        self.fill_context(30_000)  # It refuses a summary that does not seem to save tokens.
        self.ask("/compress", resume=True)
        return self.ask(question, resume=True)


class Aider(Agent):
    recipe = "aider"
    names_its_session = False
    side_calls = ("commit_message",)
    env = (("LITELLM_LOCAL_MODEL_COST_MAP", "True"),)
    options = (
        FILE,
        "--yes-always",
        "--no-pretty",
        "--no-analytics",
        "--no-check-update",
        "--no-show-release-notes",
    )
    resume_option = "--restore-chat-history"

    def prepare(self):
        self.commit_message = self.model.on_side("Git commit messages", "Spell the greeting right")

    def script_edit(self, question, answer):
        block = f"{FILE}\n```\n<<<<<<< SEARCH\n{BEFORE}\n=======\n{AFTER}\n>>>>>>> REPLACE\n```\n"
        self.model.on(question, f"{answer}\n\n", block)

    def compact_and_ask(self, question, summary):
        self.model.on_side("this partial conversation", summary)
        limit = ("--max-chat-history-tokens", 200)
        return self.program.run(*self.arguments(question, resume=True), *limit)
