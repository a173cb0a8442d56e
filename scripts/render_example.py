"""Make reports/example and the README's picture of it. Run it from the root, with Chromium."""

import shutil
from pathlib import Path

from playwright.sync_api import sync_playwright

import auditor

folder = Path("reports/example")
auditor.run("auditor/demo/demo.yaml", out=folder, cache=False)
with sync_playwright() as playwright:
    browser = playwright.chromium.launch(executable_path=shutil.which("chromium"))
    page = browser.new_page(viewport={"width": 1000, "height": 720})
    page.goto((folder / "report.html").resolve().as_uri())
    page.screenshot(path="docs/report.png")
