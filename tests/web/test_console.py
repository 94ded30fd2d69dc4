"""The console, on a plain ledger with SQLite and on an encrypted one with PostgreSQL."""

import asyncio
import base64
import json
import re
import zipfile
from concurrent.futures import ThreadPoolExecutor
from datetime import UTC, datetime

import httpx
import pytest
from playwright.sync_api import expect

from chatledger.custody.receipts import erased_in_receipt
from chatledger.domain.ids import key_of
from chatledger.log.address import key_address
from chatledger.log.commit import HEADER
from tests.audit.forging import jetstream
from tests.rig.provider import Cut
from tests.rig.servers import NatsServer
from tests.web.conftest import client_of, running_up
from tests.web.tab import path_of


@pytest.fixture(scope="module", params=["sqlite", "postgresql"])
def up(request, provider, tmp_path_factory):
    with NatsServer() as server:
        settings = {"CHATLEDGER_NATS_URL": server.url}
        if request.param == "postgresql":
            database = request.getfixturevalue("postgresql")
            settings["CHATLEDGER_DATABASE_URL"] = database.new_database()
            settings["CHATLEDGER_ENCRYPTION_KEY"] = base64.b64encode(b"k" * 32).decode()
        with running_up(provider, tmp_path_factory.mktemp("console"), **settings) as service:
            yield service


@pytest.fixture(scope="module")
def admin(up):
    with client_of(up) as client:
        yield client


def ask(admin, conversation, *questions):
    for content in questions:
        admin.post(f"{path_of(conversation)}/turns", json={"content": content}).raise_for_status()


def search(console, text, user):
    console.follow("Conversations")
    console.field("Text").fill(text)
    console.field("User").fill(user)
    console.button("Search").click()


def downloaded(console, button):
    with console.page.expect_download() as download:
        console.button(button).click()
    return download.value


@pytest.fixture
def console(new_tab):
    return new_tab("/console").log_in_by_key()


def test_the_printed_link_logs_in_and_leads_to_charts(new_tab, up, admin, new_project):
    project = new_project(prices={"*": {"input": 1000, "output": 2000}})
    admin.post(f"{path_of(f'ada:{project}:1')}/turns", json={"content": "Hi"}).raise_for_status()

    tab = new_tab(up.wait_for(r"/console#login=\S+")[0])

    tab.field("Project").fill(project)
    assert "login" not in tab.page.url
    tab.field("Project").press("Enter")
    expect(tab.page.get_by_role("definition").last).to_have_text("0.013")
    expect(tab.page.locator(".chart canvas")).to_have_count(5)


def test_a_retention_period_is_saved_only_after_its_count_is_seen(new_tab, admin, new_project):
    project, console = new_project(), new_tab("/console", refusals=[409]).log_in_by_key()
    said = {"messages": [{"role": "user", "content": "Hi"}]}
    admin.post(f"{path_of(f'ada:{project}:1')}/messages", json=said).raise_for_status()
    console.follow("Projects")
    console.follow(project)
    console.field("Retention in days").fill("0.000000001")

    console.button("Save").click()

    console.shows("Conversations that this retention period erases at once: 1")
    assert admin.get(f"/api/projects/{project}").json()["retention_days"] is None
    console.field("I understand that this cannot be undone").check()
    console.confirm("Save and erase")
    expect(console.dialog).to_be_hidden()
    assert admin.get(f"/api/projects/{project}").json()["retention_days"] == 1e-9


def test_a_price_is_backdated_and_the_overview_names_unpriced_calls(console, admin, new_project):
    project = new_project(prices={"*": {"input": 1000, "output": 2000}})
    admin.post(f"{path_of(f'ada:{project}:1')}/turns", json={"content": "Hi"}).raise_for_status()
    console.page.goto(f"{console.page.url.partition('#')[0]}#view=projects&id={project}")
    console.field("Output").fill("0")
    console.button("Backdate").click()
    console.confirm("Backdate")
    expect(console.page.get_by_role("dialog")).to_have_count(0)
    assert admin.get(f"/api/usage?project={project}").json()["totals"]["cost"] == 0.007
    console.button("Save").click()
    console.shows("Saved")

    unpriced = new_project()
    admin.post(f"{path_of(f'ada:{unpriced}:1')}/turns", json={"content": "Hi"}).raise_for_status()
    console.follow("Overview")
    console.field("Project").fill(unpriced)
    console.field("Project").press("Enter")
    console.shows("The cost lacks 1 of 1 calls, which have no price or no usage.")
    expect(console.page.locator("[data-label='Unpriced calls']")).to_have_text("1")


def test_a_project_is_made_previewed_saved_whole_and_deleted(console, admin):
    path = "/api/projects/bakery"
    console.follow("Projects")
    console.button("New project").click()
    console.field("Name").fill("bakery")
    console.confirm("Create")
    console.field("Opening line").fill("Fresh today")
    console.field("Accent colour").fill("#ffee00")
    console.field("Messages kept whole").fill("4")
    picture = {
        "name": "a.png",
        "mimeType": "image/png",
        "buffer": console.button("Save").screenshot(),
    }
    console.page.locator("[type=file]").first.set_input_files(picture)
    console.button("Add a price").click()
    console.field("Output").fill("1.5")
    preview = console.field("Preview")
    expect(preview).to_contain_text("Fresh today")
    expect(preview.locator(".bubble")).to_have_css("background-color", "rgb(255, 238, 0)")
    expect(preview.locator(".bubble")).to_have_css("color", "rgb(0, 0, 0)")
    expect(preview.locator("img").first).to_be_visible()
    admin.put(path, json={"params": {"seed": 7}}).raise_for_status()

    console.button("Save").click()

    console.shows("Saved")
    saved = admin.get(path).json()
    assert (saved["opening"], saved["params"]) == ("Fresh today", {"seed": 7})
    assert (saved["memory"]["summary"]["keep"], saved["prices"]["*"]["output"]) == (4, 1.5)
    console.button("Delete").click()
    console.confirm("Delete")
    expect(console.button("New project")).to_be_visible()
    assert admin.get(path).json()["opening"] is None


def test_an_account_makes_a_project_and_a_key_that_works_until_it_is_revoked(new_tab, admin):
    console = new_tab("/console").register("grace", "a long secret")
    console.button("New project").click()
    console.field("Name").fill("graces")
    console.confirm("Create")
    expect(console.field("Preview")).to_be_visible()
    console.follow("Conversations")
    console.shows("No conversations found")
    expect(console.field("Project")).to_have_value("graces")

    console.follow("Keys")
    console.button("New key").click()
    console.field("Name").fill("reporting")
    console.page.get_by_role("checkbox", name="analyst").check()
    console.confirm("Create")
    headers = {"Authorization": f"Bearer {console.dialog.locator('code').inner_text()}"}
    console.confirm("Done")
    assert admin.get("/api/usage", headers=headers).status_code == 200

    console.button("Revoke").click()
    console.confirm("Revoke")

    console.shows("No keys yet")
    assert admin.get("/api/usage", headers=headers).status_code == 401


def test_a_conversation_is_found_replayed_exported_held_and_erased(
    new_tab, admin, provider, new_project
):
    console = new_tab("/console", refusals=[404]).log_in_by_key()
    project = new_project(system_prompt="Be brief.")
    path = path_of(f"ada:{project}:1")
    provider.queue("It is ", Cut())
    for at, question in ((path, "Where?"), (path, "When?"), (path_of(f"bob:{project}:1"), "Who?")):
        admin.post(f"{at}/turns", json={"content": question}).raise_for_status()
    console.follow("Conversations")
    console.page.get_by_role("search").get_by_label("Project").fill(project)
    console.field("Outcome").select_option("failed")
    console.button("Search").click()
    expect(console.page.locator("tbody a")).to_have_text(["Where?"])
    console.follow("Where?")

    console.shows("Intact")
    sent = console.field("What the model saw").locator(".sent p")
    expect(console.answers).to_have_text(["It is", "re: When?"])
    expect(sent).to_have_text(["Be brief.", "Where?", "It is", "When?"])
    console.field("Point in time").fill("4")
    expect(console.answers).to_have_text(["It is"])
    expect(sent).to_have_text(["Be brief.", "Where?"])

    console.button("Export").click()
    assert zipfile.is_zipfile(downloaded(console, "Bundle that can be verified offline").path())
    assert "When?" in downloaded(console, "Report to read in a browser").path().read_text()
    console.confirm("Done")
    console.follow("Who read this")
    expect(console.page.locator("[data-label=Reader]").first).to_contain_text("admin")
    done = console.page.locator("[data-label=Action]")
    expect(done).to_contain_text(["Exported", "Exported", "Opened"])
    console.page.get_by_role("link", name=f"ada:{project}:1").first.click()

    console.button("Hold").click()
    console.field("Reason").fill("case 7")
    console.confirm("Hold")
    expect(console.button("Erase")).to_be_disabled()
    console.follow("Holds")
    console.button("New hold").click()
    console.field("Covers").select_option("project")
    console.field("Id or name").fill(project)
    console.field("Reason").fill("case 9")
    console.confirm("Hold")
    console.shows("Conversations that the new hold covers: 2")
    console.follow(f"ada:{project}:1")
    console.shows("Intact")
    console.button("Release hold").click()
    console.page.get_by_role("radio", name="case 9").check()
    console.confirm("Release hold")
    expect(console.dialog).to_be_hidden()
    standing = admin.get("/api/holds", params={"project": project, "standing": True})
    assert [hold["reason"] for hold in standing.json()["items"]] == ["case 7"]
    console.button("Release hold").click()
    expect(console.page.get_by_role("radio")).to_be_checked()
    console.confirm("Release hold")

    console.button("Erase").click()
    console.dialog.get_by_role("checkbox").check()
    console.confirm("Erase")
    console.shows("The conversation was erased")
    assert "Where?" not in admin.get(f"{path}/messages").text
    search(console, f"ada:{project}:1", user="ada")
    console.follow(f"Open the conversation ada:{project}:1")
    [line] = downloaded(console, "Download the receipt").path().read_text().splitlines()
    receipt = json.loads(line)
    [erased] = erased_in_receipt(receipt, trusted=[receipt["signer"]])
    assert (erased.key, receipt["actor"]) == (key_of(f"ada:{project}:1"), "admin")
    assert admin.get(f"{path_of(f'bob:{project}:1')}/receipt").status_code == 404


def test_a_match_opens_at_its_turn_beside_its_own_request_and_image(console, admin, project):
    name, picture = f"ada:{project}:1", console.button("Log out").screenshot()
    url = f"data:image/png;base64,{base64.b64encode(picture + bytes(40_000)).decode()}"
    question = [
        {"type": "text", "text": "🙂 Is this <b>travel</b> insurance?"},
        {"type": "image_url", "image_url": {"url": url}},
    ]
    ask(admin, name, "First", question, "Last")

    search(console, "insurance travel", user="ada")
    hit = console.field("Matching messages").get_by_role("listitem").filter(has_text="user ·")
    expect(hit.locator("mark")).to_have_text(["travel", "insurance"])
    hit.get_by_role("link").click()

    request = console.field("What the model saw")
    expect(console.questions).to_have_text(["First", question[0]["text"]])
    expect(request.locator(".sent p").last).to_have_text(question[0]["text"])
    expect(console.field("What the user saw").locator(".when").last).to_contain_text("Turn 2 · ")
    expect(console.field("Timeline").locator(".when").last).to_contain_text("Turn 3 · ")
    console.field("Turn").fill("3")
    console.field("Turn").press("Enter")
    expect(console.answers).to_have_count(3)
    expect(request.locator("img")).to_have_attribute("src", url)
    request.get_by_text("Raw request").click()
    expect(request.locator("details pre")).to_contain_text('"image_url"')
    console.field("Turn").fill("1")
    console.field("Turn").press("Enter")
    expect(console.answers).to_have_count(1)
    console.page.reload()
    expect(console.answers).to_have_text(["re: First"])


def test_a_text_and_a_message_are_redacted(console, admin, project):
    name = f"ada:{project}:1"
    ask(admin, name, "My password is hunter22", "Unrelated")
    console.page.goto(f"/console#view=conversations&id={name}")

    def redact():
        console.dialog.get_by_role("checkbox").check()
        console.confirm("Redact")
        receipt = json.loads(downloaded(console, "Download the receipt").path().read_text())
        console.confirm("Done")
        return receipt["messages"]

    console.button("Redact").click()
    console.field("Text to remove").fill("hunter22")
    assert redact() == [1, 2]
    expect(console.questions.first).to_have_text("My password is [redacted]")
    expect(console.field("What the model saw")).to_contain_text("Redacted")
    console.page.locator(".message.user").last.get_by_label("Redact this message").click()
    assert 3 in redact()
    expect(console.questions.last).not_to_contain_text("Unrelated")
    console.shows("Intact")
    assert not re.search("hunter22|Unrelated", console.page.content())


def test_usage_is_exact_for_any_days_and_by_user(new_tab, admin, project):
    key = admin.post("/api/keys", json={"name": "finance", "roles": ["usage"]}).json()["key"]
    console = new_tab("/console")
    console.button("API key").click()
    console.field("API key").fill(key)
    console.button("Log in").click()
    turn = f"{path_of(f'ada:{project}:1')}/turns"
    admin.post(turn, json={"content": "Hi", "external": True, "turn_id": "t"}).raise_for_status()
    end = {"content": "Hello", "usage": {"prompt_tokens": 306_123, "completion_tokens": 7}}
    admin.post(f"{turn}/t/end", json=end).raise_for_status()
    figures = console.page.get_by_role("definition")

    console.field("Project").fill(project)
    console.field("First day, UTC").fill("2020-12-01")
    console.field("Last day, UTC").fill(datetime.now(UTC).date().isoformat())
    console.button("Show").click()
    expect(figures).to_contain_text(["1", "1", "0", "0", "306,123", "7"])
    console.button("User").click()
    expect(console.page.locator("tbody td")).to_contain_text(["ada", "306,123"])

    held = []
    console.page.route("**/api/usage?*", lambda route: held.extend([route]), times=1)
    console.field("Last day, UTC").fill("2020-12-31")
    with console.page.expect_request("**/api/usage?*"):
        console.button("Show").click()
    expect(figures).to_have_count(0)
    held[0].continue_()
    expect(figures.first).to_have_text("0")
    expect(console.page.get_by_text("up to Jan 1, 2021")).to_be_visible()


def test_the_editor_warns_before_input_is_lost(console, admin, new_project):
    memory = {"summary": {"after": 30, "keep": 4}, "max_tokens": 900}
    project = new_project(memory=memory, prices={"a": {"input": 1, "output": 1}})
    console.follow("Projects")
    console.follow(project)
    warning = console.page.get_by_role("alert")

    console.field("System prompt").fill("Help {{customer}}.")
    expect(warning).to_contain_text("the prompt needs {{customer}}")
    console.field("System prompt").fill("Help.")
    console.field("Summarise older messages").uncheck()
    expect(warning).to_contain_text("Saving drops the settings of summaries")
    console.field("Summarise older messages").check()
    console.button("Add a price").click()
    console.field("Model name").last.fill("a")
    expect(warning).to_have_text("“a” has two prices. Remove one.")
    expect(console.page.locator("form:invalid")).to_have_count(1)
    console.button("Remove").last.click()
    console.field("Most tokens").fill("")
    console.field("Days until a removed conversation is erased").fill("30")
    console.page.on("dialog", lambda dialog: dialog.dismiss())
    for way_out in (console.page.get_by_role("link", name="Keys"), console.button("Log out")):
        with console.page.expect_event("dialog") as asked:
            way_out.click()
        assert asked.value.message == "Leave without saving your changes?"
    console.button("Save").click()

    console.shows("Saved")
    saved = admin.get(f"/api/projects/{project}").json()
    assert (saved["memory"]["max_tokens"], saved["memory"]["summary"]["keep"]) == ("auto", 4)
    assert (saved["erase_removed_after_days"], saved["prices"]["a"]["input"]) == (30, 1)


def test_a_key_is_made_for_one_person(console, admin):
    console.follow("Keys")
    console.button("New key").click()
    console.field("Name").fill("laptop")
    console.page.get_by_role("checkbox", name="producer").check()
    console.field("User").fill("<b>ada")
    console.confirm("Create")
    headers = {"Authorization": f"Bearer {console.dialog.locator('code').inner_text()}"}
    console.confirm("Done")

    expect(console.page.get_by_role("row").filter(has_text="laptop")).to_contain_text("<b>ada")
    assert admin.get("/api/conversations?user=bob", headers=headers).status_code == 403


def test_keys_show_their_id_and_last_use_and_a_misspelt_project_is_doubted(console, admin):
    twin = admin.post("/api/keys", json={"name": "twin", "roles": ["analyst"]}).json()
    console.follow("Keys")
    console.button("New key").click()
    console.field("Name").fill("twin")
    console.page.get_by_role("checkbox", name="auditor").check()
    console.field("Projects").fill("shpo")
    console.confirm("Create")
    expect(console.dialog.get_by_role("alert")).to_contain_text("no project named shpo")
    console.confirm("Create")
    console.confirm("Done")

    pasted = {"key": f" {twin['key']}\n"}
    assert httpx.post(admin.base_url.join("/api/session"), json=pasted, trust_env=False).is_success
    console.page.reload()
    rows = console.page.get_by_role("row").filter(has_text="twin")
    expect(rows.first).to_contain_text(twin["id"])
    used = rows.locator("[data-label='Last used']")
    expect(used).to_have_text([re.compile(r"\d:\d\d"), "No use recorded"])


@pytest.mark.parametrize("changed", [False, True], ids=["cut", "changed"])
def test_damage_is_named_everywhere_and_can_be_held_and_exported(
    new_tab, up, admin, project, changed
):
    name = f"ada:{project}:1"
    ask(admin, name, "First", "Second")
    partitions = admin.get("/api/status").json()["log"]["partitions"]
    address = key_address(project, key_of(name), partitions)
    admin.get("/api/conversations").raise_for_status()  # The views have seen all of it.

    async def damage():
        async with jetstream(up.env["CHATLEDGER_NATS_URL"]) as streams:
            last = await streams.get_last_msg(address.stream, address.subject)
            await streams.delete_msg(address.stream, last.seq)
            if changed:
                headers = {HEADER: last.headers[HEADER]}
                await streams.publish(address.subject, last.data + b"?", headers=headers)

    with ThreadPoolExecutor() as thread:  # Playwright holds this thread's event loop.
        thread.submit(asyncio.run, damage()).result()
    console = new_tab(f"/console#view=conversations&id={name}", refusals=[409]).log_in_by_key()

    console.shows("Broken")
    expect(console.page.get_by_role("alert").first).to_contain_text(
        re.compile(r"read up to event \d+: the commit at sequence \d+")
    )
    expect(console.field("Timeline").locator(".entry")).to_contain_text(["First", "Second"])
    console.button("Export").click()
    expect(console.dialog.get_by_role("alert")).to_contain_text("only what can still be read")
    file = downloaded(console, "Events as JSON Lines")
    assert file.suggested_filename == "incomplete-events.jsonl"
    assert "Second" in file.path().read_text()
    console.confirm("Done")
    console.button("Hold").click()
    console.confirm("Hold")
    console.shows("On hold")
    console.follow("Conversations")
    expect(console.page.get_by_role("row").filter(has_text=project)).to_contain_text("Damaged")
    console.follow("Overview")
    expect(console.page.get_by_role("link", name=name)).to_be_visible()
