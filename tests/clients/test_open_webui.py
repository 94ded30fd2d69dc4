"""A person chats in Open WebUI, in a real browser, and its calls go through the gateway."""

import json
import shutil

import httpx
import pytest
from playwright.sync_api import expect, sync_playwright

from tests.clients.program import Program
from tests.clients.route import Route
from tests.rig.provider import Gate
from tests.rig.servers.process import free_port
from tests.rig.waiting import eventually_sync

pytestmark = pytest.mark.timeout(300)  # The first test waits for Open WebUI to start.

PROJECT = "open-webui"
OFFLINE = {
    "OFFLINE_MODE": "true",
    "ANONYMIZED_TELEMETRY": "false",
    "ENABLE_VERSION_UPDATE_CHECK": "false",
    "ENABLE_OLLAMA_API": "false",
    "RAG_EMBEDDING_ENGINE": "openai",  # Its own engine needs torch.
    "BYPASS_EMBEDDING_AND_RETRIEVAL": "true",  # A file goes into the template whole.
}
OPEN_TO_ALL = {"DEFAULT_USER_ROLE": "user", "BYPASS_MODEL_ACCESS_CONTROL": "true"}

NAMING, DEFAULTS = "naming its chats", "with its defaults"

# With no chat id, nothing tells such a first question from a stranger's.
only_naming_its_chats = pytest.mark.parametrize("open_webui", [NAMING], indirect=True)


class Chat:
    """A browser tab with a new chat in it."""

    def __init__(self, page):
        self.page = page
        self.messages = page.get_by_role("log").get_by_role("listitem")

    def send(self, text):
        self.page.locator("#chat-input").fill(text)
        self.page.locator("#send-message-button").click()

    def press(self, button, message=-1):
        self.messages.nth(message).hover()
        self.messages.nth(message).get_by_role("button", name=button, exact=True).last.click()

    def wait_for_answer(self, text):
        """The suggested follow-up comes last, once the answer is whole."""
        expect(self.messages.last).to_contain_text(text)
        expect(self.messages.last).to_contain_text("Tell me more")


def texts(line):
    return [message["content"] for message in line.messages]


@pytest.fixture(scope="module")
def key(gateway_for):
    return gateway_for("chat").new_key(PROJECT)


@pytest.fixture(scope="module", params=[NAMING, DEFAULTS])
def open_webui(request, gateway_for, key, closed_port, tmp_path_factory):
    """A client of the running program. It starts once each way, since that takes many seconds."""
    folder, port = tmp_path_factory.mktemp("open-webui"), free_port()
    with (
        Program("Open WebUI", folder, gateway_for("chat").front.url, key, closed_port) as program,
        httpx.Client(base_url=f"http://127.0.0.1:{port}", trust_env=False, timeout=30) as http,
    ):
        # Without these it writes into its own package, which checkouts may share.
        folders = {"DATA_DIR": str(program.work), "STATIC_DIR": str(program.home)}
        program.env |= OFFLINE | OPEN_TO_ALL | folders
        if request.param == DEFAULTS:
            program.leave_out("ENABLE_FORWARD_USER_INFO_HEADERS")
        program.start("--host", "127.0.0.1", "--port", port)

        def is_ready():
            assert program.running, program.output
            try:
                return http.get("/health").is_success
            except httpx.ConnectError:
                return False

        eventually_sync(is_ready, timeout=180)
        yield http


@pytest.fixture(scope="module")
def token(open_webui):
    """The token of an ordinary user. The first account is the admin's, who must add the others."""
    admin, ada = (
        {"name": name, "email": f"{name}@example.com", "password": "a long password"}
        for name in ("admin", "ada")
    )
    signed_up = open_webui.post("/api/v1/auths/signup", json=admin).raise_for_status()
    headers = {"Authorization": f"Bearer {signed_up.json()['token']}"}
    added = open_webui.post("/api/v1/auths/add", json=ada | {"role": "user"}, headers=headers)
    return added.raise_for_status().json()["token"]


@pytest.fixture(scope="module")
def browser(closed_port):
    """Playwright holds this thread's event loop, so it must stop before other modules' tests."""
    program = shutil.which("chromium")
    assert program, "these tests need `chromium` on PATH"
    nowhere = {"server": f"http://127.0.0.1:{closed_port}", "bypass": "127.0.0.1"}
    expect.set_options(timeout=30_000)
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(
            executable_path=program, args=["--disable-gpu"], proxy=nowhere
        )


@pytest.fixture
def route(gateway_for, model, key):
    route = Route(gateway_for("chat"), model, PROJECT, key)
    yield route
    print(*route.refusals(), sep="\n")


@pytest.fixture
def tasks(model):
    """The rules for the requests that Open WebUI makes in the background."""
    return {
        "title": model.on_side("a concise title", json.dumps({"title": "Wading birds"})),
        "tags": model.on_side("broad tags", json.dumps({"tags": ["Birds"]})),
        "follow_ups": model.on_side("follow_ups", json.dumps({"follow_ups": ["Tell me more"]})),
    }


@pytest.fixture
def chat(open_webui, token, browser, route, tasks):
    with browser.new_context(locale="en-US") as context:
        context.add_init_script(f"localStorage.token = {json.dumps(token)}")
        page = context.new_page()
        page.goto(str(open_webui.base_url))
        expect(page.get_by_role("button", name="Selected model: scripted")).to_be_visible()
        yield Chat(page)


def test_a_chat_gets_its_answers_title_tags_and_follow_ups(chat, tasks, model, route):
    model.on("Name a wading bird", "The ", "heron.")
    second = model.on("Name another one", "The ", "stork.")

    chat.send("Name a wading bird")
    chat.wait_for_answer("The heron.")
    chat.send("Name another one")
    chat.wait_for_answer("The stork.")

    expect(chat.page.get_by_role("heading", name="Wading birds")).to_be_visible()
    assert "The heron." in second.history
    eventually_sync(lambda: tasks["tags"].requests)
    route.check()
    recorded = route.conversation("Name a wading bird")
    assert texts(recorded) == ["Name a wading bird", "The heron.", "Name another one", "The stork."]
    assert recorded.purposes == ["follow_ups", "follow_ups", "tags", "title"]
    assert recorded.row["title"] == "Wading birds"
    hits = route.gateway.list("/api/search", q="stork", project=PROJECT)
    found = [hit["conversation"] for hit in hits]
    assert [name for name in found if name.startswith(recorded.row["id"])] == [recorded.row["id"]]


@only_naming_its_chats
def test_the_first_question_is_edited(chat, tasks, model, route):
    model.on("Name a wading bird", "The heron.")
    edited = model.on("Name a diving bird", "The grebe.")
    chat.send("Name a wading bird")
    chat.wait_for_answer("The heron.")
    eventually_sync(lambda: tasks["tags"].requests)

    chat.press("Edit", message=0)
    chat.messages.first.get_by_role("textbox").fill("Name a diving bird")
    chat.press("Send", message=0)

    chat.wait_for_answer("The grebe.")
    assert "The heron." not in edited.history
    eventually_sync(lambda: len(tasks["tags"].requests) == 2)
    route.check()
    recorded = route.conversation("Name a wading bird")
    assert texts(recorded) == [
        "Name a wading bird",
        "The heron.",
        "Name a diving bird",
        "The grebe.",
    ]
    assert [each["parent_id"] or 0 for each in recorded.messages] == [0, 1, 0, 3]


def test_an_answer_is_continued(chat, tasks, model, route):
    model.on("Name a wading bird", "The heron,")
    model.on("The heron,", " which stands still.")
    chat.send("Name a wading bird")
    chat.wait_for_answer("The heron,")
    eventually_sync(lambda: tasks["tags"].requests)

    chat.press("Continue Response")

    chat.wait_for_answer("The heron, which stands still.")
    eventually_sync(lambda: len(tasks["tags"].requests) == 2)
    model.on(*(onward := ("Name another one", "The stork.")))
    chat.send("Name another one")
    chat.wait_for_answer("The stork.")
    route.check()
    recorded = route.conversation("Name a wading bird")
    assert texts(recorded) == ["Name a wading bird", "The heron,", " which stands still.", *onward]
    assert recorded.branches == 1


def test_a_chat_goes_on_after_a_stop(chat, model, route):
    story = model.on("Tell me a long saga", "Once there was a heron.", Gate(), " It flew off.")
    model.on("Make it a short saga", "A heron came and went.")
    chat.send("Tell me a long saga")
    expect(chat.messages.last).to_contain_text("Once there was a heron.")

    chat.page.get_by_role("button", name="Stop", exact=True).click()

    eventually_sync(lambda: story.requests[0].closed)
    chat.send("Make it a short saga")
    chat.wait_for_answer("A heron came and went.")
    route.check()
    recorded = route.conversation("Tell me a long saga")
    recorded.assert_says("a long saga", "Once there was", "a short saga", "came and went")
    statuses = [each["status"] for each in recorded.messages]
    assert statuses == ["completed", "cancelled", "completed", "completed"]


@only_naming_its_chats
def test_two_models_answer_side_by_side(chat, tasks, model, route):
    gate, answers = Gate(), iter(["The heron.", "The egret."])
    model.on("Name a wading bird", gate, lambda _: next(answers))
    chat.page.goto(f"{chat.page.url}?models=scripted,scripted")

    chat.send("Name a wading bird")

    eventually_sync(lambda: gate.arrivals == 2, timeout=30)
    gate.open()
    for text in ("The heron.", "The egret."):
        expect(chat.messages.last).to_contain_text(text)
    eventually_sync(lambda: tasks["tags"].requests)
    route.check()
    recorded = route.conversation("Name a wading bird")
    question, *both = texts(recorded) + texts(recorded.thread("alternative"))
    assert (question, sorted(both)) == ("Name a wading bird", ["The egret.", "The heron."])


def test_a_question_with_a_file_is_stored_once_in_the_persons_words(chat, tasks, model, route):
    first = model.on("What does my note say", "It is about plovers.")
    model.on("Name another one", "The stork.")
    model.on_side("search queries", json.dumps({"queries": ["note"]}))
    note = {"name": "note.txt", "mimeType": "text/plain", "buffer": b"Plovers nest on shingle."}
    with chat.page.expect_response("**/process/status*") as processing:
        chat.page.locator("input[type=file][multiple]").first.set_input_files(note)
    processing.value.finished()

    chat.send("What does my note say")
    chat.wait_for_answer("It is about plovers.")
    eventually_sync(lambda: tasks["tags"].requests)
    chat.send("Name another one")
    chat.wait_for_answer("The stork.")

    assert "Plovers nest on shingle." in first.history
    route.check()
    recorded = route.conversation("What does my note say")
    said = ["What does my note say", "It is about plovers.", "Name another one", "The stork."]
    assert (texts(recorded), recorded.branches) == (said, 1)
    assert "Plovers nest on shingle." in recorded.messages[0]["metadata"]["context"]
