import json
import re
import socket
import subprocess
from pathlib import Path

import httpx
import psutil

from tests.support.gateway import Gateway, Person
from tests.support.servers import eventually, program


def signed_in(url, name, password):
    browser = httpx.Client(base_url=url, follow_redirects=True, trust_env=False, timeout=60)
    page = browser.get("/")
    token = re.search(r'name="csrfmiddlewaretoken" value="(\w+)"', page.text)[1]
    landed = browser.post(page.url, data={"login": name, "password": password, "csrfmiddlewaretoken": token})
    assert landed.url.path != page.url.path
    return browser


def test_a_newcomer_sees_a_refund_held_approves_it_and_nothing_is_left(tmp_path):
    real = tmp_path / "real"
    demo = Gateway(real, REACH_DATABASE_URL=f"postgresql:///real?host={real}", REACH_SECRET_KEY="unusable")

    def printed(pattern):
        return eventually(lambda: re.search(pattern, demo.log.read_text()), seconds=60)

    try:
        demo.start(command="demo", workers=None)
        link, call_id = printed(r"(http\S+/approvals/([\w-]+))\n").groups()
        assert re.search(
            r"order 10086 +succeeded.*10022 +denied.*pending approval", demo.log.read_text(), re.S
        )

        program("curl")
        curl = printed(r"curl .*")[0]
        order = json.loads(subprocess.run(curl, shell=True, capture_output=True, check=True).stdout)["data"]
        assert (order["id"], order["total"], order["refunded"]) == (10086, 149.5, 0)

        passwords = dict(re.findall(r"(\w+) +password (\S+)", demo.log.read_text()))
        assert sorted(passwords) == ["admin", "approver", "auditor"]
        assert "Espresso machine" in signed_in(demo.url, "approver", passwords["approver"]).get(link).text

        children = psutil.Process(demo.process.pid).children(recursive=True)
        home = Path(demo.processes("postgres")[0].cwd()).parent
        token = Gateway(home).run("user", "token", "approver").stdout.strip()
        assert Person(demo, token, "approver").approve(call_id).status_code == 200
        record = printed(r"has refunded 149.50 on order 10086.\n.*(http\S+)")[1]
        assert json.loads(subprocess.check_output(curl, shell=True))["data"]["refunded"] == 149.5
        assert call_id in signed_in(demo.url, "auditor", passwords["auditor"]).get(record).text
    finally:
        demo.stop()
    assert demo.process.returncode == 0
    assert "Traceback" not in demo.log.read_text()
    assert [one for one in children if one.is_running() and one.status() != "zombie"] == []
    assert not home.parent.exists() and not real.exists()


def test_a_taken_port_is_named(tmp_path):
    with socket.create_server(("127.0.0.1", 0)) as taken:
        done = Gateway(tmp_path).run("demo", "--port", taken.getsockname()[1], check=False)
    assert done.returncode == 1 and "--port" in done.stderr
