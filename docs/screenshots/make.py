"""Remakes the pictures beside this file from the demo: python docs/screenshots/make.py

The calls are the demo's own. The charts also get an invented day before them, from sample_day.py.
"""

import argparse
import os
import shutil
import subprocess
import sys
from pathlib import Path
from tempfile import TemporaryDirectory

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


def add_sample_day(home):
    # No setting of a real installation's may reach it.
    environment = {name: value for name, value in os.environ.items() if not name.startswith(("REACH_", "PG"))}
    script = [sys.executable, HERE / "sample_day.py"]
    subprocess.run(
        script, env={**environment, "REACH_HOME": str(home), "TMPDIR": str(home.parents[1])}, check=True
    )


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

    # The demo's first unknown write is among the things that the overview points out.
    admin.goto("/approvals/attention")
    admin.locator("#listing tbody tr").first.wait_for()
    admin.goto("/overview?range=24h")
    shoot(admin, "overview")
    auditor.goto(f"/find?q={call_id}")
    auditor.set_viewport_size({"width": 1280, "height": 1000})
    shoot(auditor, "trace")


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--port", default="8699")
    options = parser.parse_args()
    command = [sys.executable, "-m", "reach_admin.cli.main", "demo", "--port", options.port]
    with (
        TemporaryDirectory() as folder,
        subprocess.Popen(
            command, stdout=subprocess.PIPE, text=True, env={**os.environ, "TMPDIR": folder}
        ) as demo,
    ):
        try:
            passwords, url = passwords_from(demo), f"http://127.0.0.1:{options.port}"
            [home] = Path(folder).glob("agent-reach-demo-*/gateway")
            add_sample_day(home)
            with sync_playwright() as playwright:
                browser = playwright.chromium.launch(executable_path=shutil.which("chromium"))
                take_all(*(signed_in(browser, url, role, passwords[role]) for role in ROLES))
        finally:
            demo.terminate()


if __name__ == "__main__":
    main()
