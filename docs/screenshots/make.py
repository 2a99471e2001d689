"""Remakes the pictures beside this file from the demo: python docs/screenshots/make.py [--minutes 5]"""

import argparse
import shutil
import subprocess
import sys
import time
from pathlib import Path

from playwright.sync_api import sync_playwright

HERE = Path(__file__).parent
ROLES = ("admin", "approver", "auditor")


def passwords_from(demo):
    found = {}
    for line in demo.stdout:
        match line.split():
            case [role, "password", password]:
                found[role] = password
        if len(found) == len(ROLES):
            return found
    sys.exit("The demo did not start.")


def signed_in(browser, url, role, password):
    size = {"width": 1280, "height": 900}
    page = browser.new_page(base_url=url, viewport=size, device_scale_factor=1.5, locale="en-GB")
    page.goto("/")
    page.locator("[name=login]").fill(role)
    page.locator("[name=password]").fill(password)
    page.keyboard.press("Enter")
    page.locator(".places").wait_for()
    return page


def shoot(page, name):
    page.wait_for_load_state("networkidle")
    page.mouse.move(0, 0)
    page.screenshot(path=HERE / f"{name}.png")


def take_all(admin, approver, auditor):
    approver.get_by_role("link", name="Refund").first.click()
    approver.locator("#preview").wait_for()
    shoot(approver, "approval")
    call_id = approver.url.rpartition("/")[2]
    approver.get_by_label("Comment").fill("The photo shows the damage.")
    approver.get_by_role("button", name="Approve").click()
    approver.locator("#standing").get_by_text("Succeeded").wait_for()

    admin.goto("/overview")
    shoot(admin, "overview")
    auditor.goto(f"/find?q={call_id}")
    shoot(auditor, "trace")


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--minutes", type=float, default=5, help="of the demo's traffic, for the charts")
    parser.add_argument("--port", default="8699")
    options = parser.parse_args()
    command = [sys.executable, "-m", "reach_admin.cli.main", "demo", "--port", options.port]
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as demo:
        try:
            passwords, url = passwords_from(demo), f"http://127.0.0.1:{options.port}"
            time.sleep(options.minutes * 60)
            with sync_playwright() as playwright:
                browser = playwright.chromium.launch(executable_path=shutil.which("chromium"))
                take_all(*(signed_in(browser, url, role, passwords[role]) for role in ROLES))
        finally:
            demo.terminate()


if __name__ == "__main__":
    main()
