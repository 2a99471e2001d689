import json
import re
import sys

import pytest
from aiohttp import web
from hypothesis import given, settings
from hypothesis import strategies as st

from connectors import Host
from reach_admin.gateway.monitoring.notifications import apprising
from reach_admin.gateway.monitoring.notifications.wording import Message, inert

LOCAL = Host(local=True)
MISCHIEF = '<!channel> <at user_id="all">x</at> @all [pay](https://evil.example) *now* www.evil.example'
# These services have fixed addresses, so the process is started with them pointed at the mock.
REDIRECTED = """
from apprise.plugins import dingtalk, feishu, slack
slack.NotifySlack.webhook_url = "{url}/slack"
feishu.NotifyFeishu.notify_url = dingtalk.NotifyDingTalk.notify_url = "{url}/bot"
from reach_admin.gateway.monitoring.notifications.apprising import main
main()
"""


@pytest.mark.parametrize(
    ("url", "reply", "text_of"),
    [
        (
            "slack://T0000000A/B0000000B/abcdefghijklmnopqrstuvwx",
            "ok",
            lambda sent: sent["attachments"][0]["text"],
        ),
        ("feishu://abc123", '{"code": 0}', lambda sent: sent["content"]["text"]),
        ("dingtalk://abc123", '{"errcode": 0}', lambda sent: sent["text"]["content"]),
    ],
    ids=["slack", "feishu", "dingtalk"],
)
def test_an_agents_words_stay_text(upstream, monkeypatch, url, reply, text_of):
    upstream.on("POST", web.Response(text=reply))
    monkeypatch.setattr(apprising, "COMMAND", [sys.executable, "-c", REDIRECTED.format(url=upstream.url)])
    message = Message("Approval needed", quote=f"退款 30.50 {MISCHIEF}", path="/approvals/1")

    assert apprising.send(url, LOCAL, [message.for_people()]) == (1, None)
    text = text_of(upstream.seen[0].json).replace("\\", "")
    assert message.url in text and "退款 30.50" in text
    assert not re.search(r"[<>@*]|\]\(|://|evil\.example", text.replace(message.url, ""))


def test_a_failure_says_how_far_it_got_and_keeps_the_url_secret(upstream):
    upstream.on("POST", lambda seen: 200 if len(upstream.seen) == 1 else 403)
    url = f"{upstream.url.replace('http', 'json')}/hunter2"

    arrived, error = apprising.send(url, LOCAL, [("a", "1"), ("b", "2"), ("c", "3")])
    assert (arrived, error.message) == (1, "The service answered HTTP 403.")
    assert len(upstream.seen) == 2


def test_apprise_meets_the_egress_guard(upstream):
    arrived, error = apprising.send(upstream.url.replace("http", "json"), Host(local=False), [("a", "1")])
    assert arrived == 0 and "own machine" in error.message
    assert upstream.seen == []


def test_apprise_cannot_send_the_gateways_files(upstream, tmp_path, monkeypatch):
    template = tmp_path / "private.json"
    template.write_text(json.dumps({"blocks": [{"type": "section", "text": "private"}]}))
    monkeypatch.setattr(apprising, "COMMAND", [sys.executable, "-c", REDIRECTED.format(url=upstream.url)])
    url = f"slack://T0000000A/B0000000B/abcdefghijklmnopqrstuvwx?blocks=yes&template={template}"

    arrived, error = apprising.send(url, Host(True, (tmp_path,)), [("a", "1")])
    assert arrived == 0 and "own data" in error.message
    assert upstream.seen == []


@settings(derandomize=True, max_examples=300, deadline=None)
@given(st.text() | st.text("ab1.:/<>@*_`[]()\n\u202e。 "))
def test_inert_text_is_one_short_line_without_markup_or_links(text):
    line = inert(text)
    assert len(line) <= 1300 and line.isprintable()
    assert not re.search(r"[<>@*`]|:/|\w\.[a-z]|\d\.\d+\.\d+\.\d", line)
    assert not re.search(r"\[[^.:。]", line)


def test_ordinary_text_is_left_alone():
    assert inert("Refund 149.50 on ord_42, 请尽快。谢谢") == "Refund 149.50 on ord_42, 请尽快。谢谢"
