"""Finds Chromium for the page's tests. Run as a script, it installs one if there is none."""

import os
import shutil
import subprocess
import sys

PHONE = {"viewport": {"width": 375, "height": 700}, "has_touch": True, "color_scheme": "dark"}


def find_chromium():
    """The path of a browser on this machine, or None to use Playwright's own."""
    names = ("chromium", "chromium-browser", "google-chrome")
    return os.environ.get("CHROMIUM") or next(filter(None, map(shutil.which, names)), None)


def install_chromium():
    if shutil.which("apt-get") and os.geteuid() == 0:
        subprocess.run(["apt-get", "update", "-qq"], check=True)
        subprocess.run(["apt-get", "install", "-qq", "--yes", "chromium"], check=False)
    if not find_chromium():
        subprocess.run([sys.executable, "-m", "playwright", "install", "chromium"], check=True)


class Tab:
    """A page whose every request is stopped, or answered here, before it leaves."""

    def __init__(self, chromium, **settings):
        self.page, self.problems, self.requested = (
            chromium.new_page(offline=True, **settings),
            [],
            [],
        )
        self.page.route(lambda url: url.startswith(("http", "ws")), self._stop)
        self.page.on("pageerror", self.problems.append)
        self.page.on("dialog", self.problems.append)
        self.page.on("console", lambda line: "Policy" in line.text and self.problems.append(line))

    def _stop(self, route):
        self.requested.append(route.request.url)
        route.abort()

    def open(self, path, fragment=""):
        self.page.goto("about:blank")
        self.page.goto((path / "report.html" if path.is_dir() else path).as_uri() + fragment)
        self.page.wait_for_selector("body[data-ready]", timeout=120_000)
        return self.page

    def faults(self):
        """What breaks WCAG AA, and what sticks out of the window."""
        from axe_playwright_python.sync_playwright import Axe

        rules = {"runOnly": ["wcag2a", "wcag2aa", "wcag21a", "wcag21aa", "wcag22aa"]}
        found = Axe().run(self.page, options=rules | {"resultTypes": ["violations"]})
        wide = self.page.evaluate("document.documentElement.scrollWidth > innerWidth")
        violations = found.response["violations"]
        return [(each["id"], each["nodes"][0]["html"]) for each in violations] + ["wide"] * wide

    def close(self):
        self.page.close()
        assert (self.problems, self.requested) == ([], [])


def opened(chromium, folder):
    """The page's text and how many charts it drew, once it has passed axe's checks on a phone."""
    tab = Tab(chromium, **PHONE)
    page = tab.open(folder)
    assert tab.faults() == []
    found = page.inner_text("body"), page.locator(".chart > svg:has(.line)").count()
    tab.close()
    return found


if __name__ == "__main__" and not find_chromium():
    install_chromium()
