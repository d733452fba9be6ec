"""Finds Chromium for the page's tests. Run as a script, it installs one if there is none."""

import os
import shutil
import subprocess
import sys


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


def opened(chromium, folder):
    """The page's text, and how many charts it drew."""
    page, problems = chromium.new_page(offline=True), []
    page.on("pageerror", problems.append)
    page.goto((folder / "report.html").as_uri())
    page.wait_for_selector("body[data-ready]", timeout=120_000)
    assert problems == []
    return page.inner_text("body"), page.locator(".js-plotly-plot").count()


if __name__ == "__main__" and not find_chromium():
    install_chromium()
