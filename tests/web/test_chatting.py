from playwright.sync_api import expect

from tests.rig.commands import run
from tests.web.tab import only_conversation, path_of

PHONE = {"width": 375, "height": 700}


def test_edit_regenerate_and_switch_move_between_branches(tab, provider):
    tab.send("Tea")
    expect(tab.answers).to_have_text(["re: Tea"])
    provider.queue("Another answer")
    tab.button("Regenerate").click()
    expect(tab.answers).to_have_text(["Another answer"])
    tab.button("Previous version").click()
    expect(tab.answers).to_have_text(["re: Tea"])

    tab.button("Edit").click()
    tab.page.keyboard.press("End")
    tab.page.keyboard.type(" cake\n")
    expect(tab.answers).to_have_text(["re: Tea cake"])
    assert provider.requests[-1].body["messages"] == [{"role": "user", "content": "Tea cake"}]

    tab.button("Previous version").click()
    expect(tab.questions).to_have_text(["Tea"])


def test_feedback_title_and_closing_are_recorded(new_tab, new_project, admin):
    project = new_project(opening="Welcome in", closing="Come again")
    tab = new_tab(f"/chat/{project}")
    tab.shows("Welcome in")
    tab.send("Hello")
    expect(tab.answers).to_have_text(["Welcome in", "re: Hello"])

    tab.button("Bad answer").click()
    tab.button("Add a comment").click()
    tab.field("Comment").fill("Too short")
    tab.confirm("Save")
    tab.button("Rename").click()
    tab.field("Title").fill("Greetings")
    tab.confirm("Save")
    tab.button("End conversation").click()
    tab.confirm("End")

    tab.shows("Come again")
    tab.shows("Greetings")
    history = admin.get(f"{path_of(only_conversation(admin, project)['id'])}/messages").json()
    assert history["items"][-1]["feedback"] == {"rating": -1, "comment": "Too short"}


def test_a_past_conversation_loads_older_messages_on_scroll(tab, project, admin):
    tab.send("Long ago")
    expect(tab.button("Regenerate")).to_be_enabled()
    later = [{"role": "user", "content": f"Line {number}"} for number in range(40)]
    path = path_of(only_conversation(admin, project)["id"])
    admin.post(f"{path}/messages", json={"messages": later}).raise_for_status()
    tab.follow("New conversation")
    expect(tab.questions).to_have_count(0)

    tab.page.get_by_role("link", name="Long ago").click()
    expect(tab.questions).to_have_count(30)
    expect(tab.questions.last).to_be_in_viewport()
    tab.page.locator(".scroller").evaluate("box => box.scrollTo(0, 0)")

    expect(tab.questions).to_have_count(41)
    expect(tab.page.get_by_text("Line 10", exact=True)).to_be_in_viewport()


def test_on_a_chinese_phone_enter_confirms_a_composition_and_does_not_send(new_tab, project):
    tab = new_tab(f"/chat/{project}", locale="zh-CN", viewport=PHONE, color_scheme="dark")
    tab.field("消息").and_(tab.box).focus()
    keyboard = tab.page.context.new_cdp_session(tab.page)
    composing = {"text": "nihao", "selectionStart": 5, "selectionEnd": 5}
    keyboard.send("Input.imeSetComposition", composing)
    keyboard.send("Input.dispatchKeyEvent", {"type": "rawKeyDown", "key": "Enter"})
    keyboard.send("Input.insertText", {"text": "你好"})
    expect(tab.box).to_have_value("你好")

    tab.box.press("Enter")

    expect(tab.answers).to_have_text(["re: 你好"])
    expect(tab.questions).to_have_text(["你好"])
    assert tab.page.evaluate("document.documentElement.scrollWidth") == PHONE["width"]
    tab.button("菜单").click()
    tab.button("English").click()
    tab.shows("New conversation")


def test_a_project_without_visitors_asks_for_an_admitted_account(new_tab, new_project, up_folder):
    tab = new_tab(f"/chat/{new_project(anonymous=False)}", refusals=[401])
    tab.register("ada", "first secret")
    tab.shows("This login may not chat here. Ask the operator to admit it, or use another.")
    run("accounts", "admit", "ada", "--data-dir", up_folder / ".chatledger")
    tab.page.reload()
    tab.send("Mine")
    expect(tab.button("Regenerate")).to_be_enabled()
    tab.button("Change password").click()
    tab.field("Current password").fill("first secret")
    tab.field("New password").fill("second secret")
    tab.confirm("Save")
    tab.button("Log out").click()

    tab.field("User name").fill("ada")
    tab.field("Password").fill("first secret")
    tab.button("Log in").click()
    expect(tab.page.get_by_role("alert")).to_be_visible()
    tab.field("Password").fill("second secret")
    tab.button("Log in").click()

    expect(tab.answers).to_have_text(["re: Mine"])
