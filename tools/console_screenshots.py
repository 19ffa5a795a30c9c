"""Takes pictures of the web console, on a broker with sample data and live traffic.

./dev python -m tools.console_screenshots                # Remakes docs/console.png
./dev python -m tools.console_screenshots --all FOLDER   # Every page, in both themes
"""

import argparse
from collections.abc import Sequence
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Literal

from playwright.sync_api import Browser, Page

from tools import chromium, console_sample, toolbox
from tools.brokers import LOOPBACK, Varve

_README_PAGE = "/topics/orders/partitions/0"
_CHART_SECONDS = 60

# A page's name, its route, and what to click there.
_PAGES: Sequence[tuple[str, str, Sequence[str]]] = (
    ("topics", "/topics", ()),
    ("topic-create", "/topics", ("text=New topic",)),
    ("deleted-topics", "/topics?tab=deleted", ()),
    ("records", "/topics/orders/records", ()),
    ("record", "/topics/orders/records", (".record-offset",)),
    ("tail", "/topics/page-views/records?live=true", ()),
    ("produce", "/topics/orders/records", ("button:text-is('Produce')",)),
    ("partitions", "/topics/orders/partitions", ()),
    ("log", _README_PAGE, ()),
    ("log-compacted", "/topics/customers/partitions/0", ()),
    ("topic-history", "/topics/orders/history", (".menu > button",)),
    ("topic-settings", "/topics/orders/settings", ()),
    ("topic-delete", "/topics/orders/groups", (".menu > button", "text=Delete the topic")),
    ("groups", "/groups", ()),
    ("group", "/groups/analytics", ()),
    ("group-seek", "/groups/analytics", ("text=Move offsets", "text=Preview")),
    ("members", "/groups/sessions?tab=members", ()),
    ("transactions", "/transactions", ()),
    ("snapshots", "/snapshots", ()),
    ("cluster", "/cluster", ()),
    ("snapshot", "/snapshots/before-deploy", ()),
    ("users", "/access", ()),
    ("acls", "/access/acls", ()),
    ("quotas", "/access/quotas", ()),
    ("broker", "/broker", ()),
    ("overview", "/", ()),
)


def _open(browser: Browser, broker: Varve, route: str, width: int, height: int) -> Page:
    page = browser.new_page(viewport={"width": width, "height": height}, reduced_motion="reduce")
    page.on("pageerror", lambda error: print(f"{page.url}: {error.stack}"))
    page.goto(f"http://{LOOPBACK}:{broker.admin_port}/#{route}")
    return page


def _settle(page: Page) -> None:
    page.wait_for_timeout(400)
    page.locator(".loading, form[aria-busy]").last.wait_for(state="detached")


def _take_all(page: Page, folder: Path) -> None:
    themes: Sequence[Literal["light", "dark"]] = ("light", "dark")
    page.wait_for_timeout(_CHART_SECONDS * 1000 / 2)  # The other pages take the rest.
    for name, route, clicks in _PAGES:
        page.evaluate("route => (location.hash = route)", route)
        _settle(page)
        for selector in clicks:
            page.locator(selector).first.click()
            _settle(page)
        for theme in themes:
            page.emulate_media(color_scheme=theme)
            page.locator(f"html[data-theme={theme}]").wait_for()
            page.screenshot(path=folder / f"{name}-{theme}.png")
        page.keyboard.press("Escape")


def main() -> None:
    parser = argparse.ArgumentParser(description="Takes pictures of the web console.")
    parser.add_argument("--all", type=Path, metavar="FOLDER", help="every page, into FOLDER")
    folder = parser.parse_args().all
    with (
        TemporaryDirectory() as scratch,
        Varve(Path(scratch), console_sample.settings(Path(scratch))) as broker,
        chromium.launch() as browser,
    ):
        console_sample.fill(broker)
        if folder is None:
            page = _open(browser, broker, _README_PAGE, 1280, 860)
            page.locator(".log-extent").first.wait_for()
            page.screenshot(path=toolbox.ROOT / "docs/console.png")
            return
        with console_sample.traffic(broker):
            _take_all(_open(browser, broker, "/", 1360, 860), folder)


if __name__ == "__main__":
    main()
