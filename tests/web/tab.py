"""A browser tab, as these tests drive and watch it."""

from urllib.parse import quote

from playwright.sync_api import expect

KEY = "the-admin-key"


def path_of(conversation):
    return f"/api/conversations/{quote(conversation, safe='')}"


def only_conversation(admin, project):
    (item,) = admin.get("/api/conversations", params={"project": project}).json()["items"]
    return item


class Tab:
    """`faults` are its errors, policy violations, and requests that leave the origin.

    Chromium logs each refused request as an error, so `refusals` are the statuses a test expects.
    """

    def __init__(self, browser, origin, refusals=(), **options):
        self.faults = []
        self.refusals = list(refusals)
        self._origin = origin
        options = {"locale": "en-US", "reduced_motion": "reduce"} | options
        context = browser.new_context(base_url=origin, **options)
        context.set_default_timeout(15_000)
        context.on("console", self._on_console)
        context.on("weberror", lambda failure: self.faults.append(failure.error.stack))
        context.on("request", self._on_request)
        self.page = context.new_page()
        self.box = self.page.locator(".dock textarea")
        self.questions = self.page.locator(".message.user .bubble")
        self.answers = self.page.locator(".message.assistant .markdown")
        self.dialog = self.page.get_by_role("dialog")

    def button(self, name):
        return self.page.get_by_role("button", name=name, exact=True)

    def field(self, label):
        return self.page.get_by_label(label, exact=True)

    def follow(self, name):
        self.page.get_by_role("link", name=name, exact=True).click()

    def confirm(self, verb):
        self.dialog.get_by_role("button", name=verb, exact=True).click()

    def shows(self, text):
        expect(self.page.get_by_text(text, exact=True).first).to_be_visible()

    def send(self, text):
        self.box.fill(text)
        self.button("Send").click()

    def register(self, name, password):
        self.button("Register").click()
        self.field("User name").fill(name)
        self.field("Password").fill(password)
        self.button("Create account").click()
        return self

    def log_in_by_key(self):
        self.button("API key").click()
        self.field("API key").fill(KEY)
        self.button("Log in").click()
        expect(self.button("Log out")).to_be_visible()
        return self

    def _on_console(self, message):
        expected = any(f"status of {status} " in message.text for status in self.refusals)
        if message.type == "error" and not expected:
            self.faults.append(f"{message.text} at {message.location['url']}")

    def _on_request(self, request):
        if not request.url.startswith((f"{self._origin}/", "data:")):
            self.faults.append(f"a request to {request.url}")
