"""An agent's session, as an auditor reads it in the console and in a report."""

import re
import tarfile
from pathlib import Path

import pytest
from playwright.sync_api import expect

from tests.audit.agent_session import PRICES, RAW_ITEM, REMINDER, asker, send_items, user, work
from tests.web.conftest import client_of, running_up
from tests.web.tab import Tab


@pytest.fixture
def name(admin, provider, new_project):
    work(admin, provider, name := f"ada:{new_project(prices=PRICES)}:swans")
    return name


def opened(new_tab, name):
    console = new_tab(f"/console#view=conversations&id={name}").log_in_by_key()
    return console, console.field("What the user saw")


def in_order(*texts):
    return re.compile(".*".join(map(re.escape, texts)), re.DOTALL)


def test_the_console_folds_threads_under_their_turns(new_tab, name):
    console, pane = opened(new_tab, name)

    expected = in_order(
        *("Have the swans counted", "Calls delegate", "Sub-agent", "Count the swans on the lake"),
        *("I saw seven swans.", "The count is 7", "The lake has seven.", "tags", "And the geese?"),
        *("No geese.", "Another answer to the same question", "Two geese."),
    )
    expect(pane).to_contain_text(expected, use_inner_text=True)
    expect(pane.get_by_text("Two geese.")).to_be_in_viewport()
    expect(console.page.get_by_role("definition").last).to_have_text("0.091")
    expect(pane).not_to_contain_text(re.compile("END OF|7 white|birds"), use_inner_text=True)
    expect(console.field("Timeline")).not_to_contain_text("system-reminder")
    for fold, text in [
        ("Boilerplate", "END OF REMINDER"),
        ("Steps: 2", "7 white"),
        ("tags", "birds"),
    ]:
        pane.get_by_text(fold, exact=True).first.click()
        expect(pane).to_contain_text(text, use_inner_text=True)
    console.field("Point in time").fill("3")
    expect(pane.locator(".side-thread")).to_have_count(0)


def test_a_thread_is_found_listed_and_leads_to_its_conversation(new_tab, name):
    project = name.split(":")[1]
    console = new_tab(f"/console#view=conversations&project={project}").log_in_by_key()
    expect(console.page.locator("tbody a")).to_have_text(["Have the swans counted"])
    console.field("List threads too").check()
    console.button("Search").click()
    expect(console.page.locator("tbody a")).to_have_count(4)
    console.shows("Thread: Sub-agent")

    console.field("Text").fill("white")
    console.button("Search").click()
    hit = console.field("Matching messages").get_by_role("listitem")
    expect(hit).to_contain_text("Thread · tool")
    hit.get_by_role("link").click()

    expect(console.field("What the user saw")).to_contain_text("7 white")
    expect(console.button("Erase")).to_be_disabled()
    console.follow("Open the conversation of this thread")
    expect(console.answers.first).to_have_text("I saw seven swans.")


def test_an_item_is_no_message_and_a_typed_reminder_is_one(new_tab, admin, project):
    send_items(admin, f"ada:{project}:items")
    asker(admin, f"ada:{project}:typed")([user(REMINDER)])
    console, pane = opened(new_tab, f"ada:{project}:items")

    expect(console.questions).to_have_text(["Mend it"])
    expect(pane).not_to_contain_text(RAW_ITEM)
    pane.get_by_text("Data: additional_tools").click()
    expect(pane).to_contain_text(RAW_ITEM)
    console.page.goto(f"/console#view=conversations&id=ada:{project}:typed")
    expect(console.questions).to_have_text([REMINDER])


def test_a_side_call_of_an_earlier_release_opens_from_search(browser, provider, tmp_path):
    with tarfile.open(Path(__file__).parents[1] / "released/0.2.0/plain.tar.xz") as archive:
        archive.extractall(tmp_path, filter="data")
    with running_up(provider, tmp_path) as up, client_of(up) as admin:
        admin.get("/api/search?q=aubergine").raise_for_status()
        console = Tab(browser, up.url)
        with console.page.context:
            console.page.goto("/console#view=conversations&text=aubergine")
            hits = console.log_in_by_key().field("Matching messages").get_by_role("listitem")

            hits.filter(has_text="Side call · user").get_by_role("link").click()
            expect(console.field("What the model saw")).to_contain_text("Tag it with aubergine")
            console.page.go_back()
            hits.filter(has_text="Side call · assistant").get_by_role("link").click()
            expect(console.field("Side call")).to_contain_text("re: Tag it with aubergine")
    assert console.faults == []


def test_a_report_folds_threads_under_their_turns(new_tab, admin, name):
    page = new_tab("about:blank").page
    page.set_content(admin.get("/api/report", params={"conversation": name}).text)
    report = page.locator("main")

    expected = in_order(
        *("Have the swans counted", "calls delegate", "sub-agent", "Count the swans on the lake"),
        *("I saw seven swans.", "The count is 7", "The lake has seven.", "birds, lakes"),
        *("And the geese?", "another answer to the same question", "Two geese.", "No geese."),
        "In all: 49 tokens in and 21 out, cost 0.091",
    )
    expect(report).to_contain_text(expected, use_inner_text=True)
    expect(page.locator("h2")).to_have_text([name])
    expect(report).not_to_contain_text(re.compile("END OF|7 white"), use_inner_text=True)
    page.get_by_text("boilerplate, ").first.click()
    page.get_by_text("Steps and requests").nth(1).click()
    expect(report).to_contain_text(in_order("END OF REMINDER", "7 white"), use_inner_text=True)
