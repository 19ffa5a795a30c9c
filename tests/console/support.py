"""The console as a user meets it: things are found by their roles, labels and text."""

import json
import re

from playwright.sync_api import expect

from tests.clients.support import PATIENCE_S
from tools.brokers import LOOPBACK

expect.set_options(timeout=PATIENCE_S * 1000)

_FOLLOW = """(url) => new Promise((done) => {
    if (new URL(url).href === location.href) return done();
    addEventListener("hashchange", () => done(), { once: true });
    location.href = url;
})"""


class Console:
    """`faults` gathers uncaught errors, breaches of the security policy, alerts, and requests to
    anywhere but the broker."""

    def __init__(self, browser, broker):
        self.broker = broker
        self.origin = f"http://{LOOPBACK}:{broker.admin_port}"
        self.faults = []
        self.page = browser.new_page(reduced_motion="reduce", timezone_id="Europe/Berlin")
        self.page.set_default_timeout(PATIENCE_S * 1000)
        self.page.on("pageerror", lambda error: self.faults.append(error.stack or error.message))
        self.page.on("dialog", self._on_alert)
        self.page.on("console", self._on_message)
        self.page.on("request", self._on_request)
        self.dialog = self.page.get_by_role("dialog")
        self.main = self.page.get_by_role("main")
        self.rows = self.main.locator("tbody tr")
        self.toasts = self.page.get_by_role("status")

    def _on_alert(self, alert):
        self.faults.append(f"alert: {alert.message}")
        alert.dismiss()

    def _on_message(self, message):
        if message.type == "error" and not message.text.startswith("Failed to load resource"):
            self.faults.append(message.text)

    def _on_request(self, request):
        if not request.url.removeprefix("blob:").startswith(f"{self.origin}/"):
            self.faults.append(f"request to {request.url}")

    def open(self, route):
        """The address changes a moment before the view, which closes any dialog."""
        url = f"{self.origin}/#{route}"
        if self.page.url != url and self.page.url.startswith(f"{self.origin}/#"):
            self.page.evaluate(_FOLLOW, url)
        else:
            self.page.goto(url)

    def press(self, *keys):
        for key in keys:
            self.page.keyboard.press(key)

    def button(self, label):
        """Of the dialog, if one is open."""
        within = self.dialog if self.dialog.count() else self.page
        return within.get_by_role("button", name=label, exact=True)

    def click(self, label):
        self.button(label).click()

    def act(self, label):
        """Chooses from a topic's menu."""
        self.click("Actions")
        self.page.get_by_role("menuitem", name=label).click()

    def field(self, label):
        return self.page.get_by_label(label, exact=True)

    def fill(self, values):
        for label, value in values.items():
            field = self.field(label)
            if field.evaluate("field => field.tagName") == "SELECT":
                field.select_option(label=value)
            else:
                field.fill(str(value))

    def submit(self, label):
        """Clicks a dialog's button, and waits for the dialog to close."""
        self.click(label)
        expect(self.dialog).to_have_count(0)

    def column(self, number):
        return self.rows.locator(f"td:nth-child({number})")

    def stat(self, label):
        named = self.page.get_by_text(label, exact=True)
        return self.main.locator(".stat").filter(has=named).locator(".stat-value")

    def api(self, path):
        """What the broker says, apart from the console."""
        status, text = self.broker.admin_get(f"/v1{path}")
        assert status == 200, text
        return json.loads(text)

    def topic_names(self):
        return [each["name"] for each in self.api("/topics")["items"]]

    def expect_route(self, route):
        expect(self.page).to_have_url(re.compile(f"#{re.escape(route)}$"))
