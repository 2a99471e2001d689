import asyncio
import email
import email.policy
from contextlib import asynccontextmanager

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from pydantic import ValidationError

from connectors import Interrupted, InvalidArguments, Misconfigured, Rejected, Unreachable
from connectors.mail.imap import decode_folder, encode_folder
from connectors.mail.message import compose
from tests.support.contract import Call, DriverContract, Target, build, call, connected, prepare
from tests.support.dovecot import PASSWORD, dovecot
from tests.support.relay import relaying

DRAFT = "mail.create_draft"
NOTE = {"subject": "Your order", "body": "It has shipped."}
OFFLINE = {"host": "127.0.0.1", "username": "support@example.com", "password": PASSWORD}


@pytest.fixture(scope="module")
def server():
    with dovecot() as running:
        yield running


async def draft(server, payload=NOTE, **changes):
    async with connected("mail", server.settings(**changes)) as driver:
        return (await call(driver, DRAFT, payload)).data


class TestContract(DriverContract):
    kind = "mail"

    @pytest.fixture
    def target(self, server):
        return Target(
            port=server.port,
            settings=lambda port: server.settings(port=port),
            secrets=[PASSWORD],
            write=lambda n: Call(
                DRAFT, {**NOTE, "to": [f"buyer{n}@example.com"]}, [f"recipient:buyer{n}@example.com"]
            ),
            written=lambda: len(server.files()),
        )


def test_the_only_operation_is_a_low_risk_draft_and_tls_is_the_default():
    driver = build("mail", OFFLINE)
    assert {name: (each.effect, each.risk) for name, each in driver.builtins.items()} == {
        DRAFT: ("write", "low")
    }
    assert driver.settings.address().startswith("imaps://127.0.0.1:993")


async def test_a_chinese_draft_is_stored_intact_in_the_marked_folder(server):
    payload = {
        "to": ["buyer@example.com", "owner@例子.中国"],
        "cc": "sales@example.com",
        "bcc": ["audit@example.com"],
        "subject": "关于订单 10086 的退款，请查收 🙏" * 4,
        "body": "您好：\n.\nFrom 仓库\n" + "长" * 2000 + "\n",
        "html": "<p>您好</p>\n",
        "in_reply_to": "<question@example.com>",
    }
    saved = await draft(server, payload, sender_name="客服, 一组")
    path, message = server.stored(saved["id"])
    assert (saved["folder"], path.parent.parent.name) == ("草稿箱", "&g0l6P3ux-")
    assert saved["uid"] >= 1
    assert "D" in path.name.rpartition(",")[2]
    assert message["Message-ID"] == saved["id"]
    assert message["Subject"] == payload["subject"]
    [sender] = message["From"].addresses
    assert (sender.display_name, sender.addr_spec) == ("客服, 一组", "support@example.com")
    assert message["To"] == "buyer@example.com, owner@xn--fsqu00a.xn--fiqs8s"
    assert (message["Cc"], message["Bcc"]) == ("sales@example.com", "audit@example.com")
    assert message["In-Reply-To"] == "<question@example.com>"
    for kind, field in (("plain", "body"), ("html", "html")):
        assert message.get_body([kind]).get_content().replace("\r\n", "\n") == payload[field]
    assert path.read_bytes().isascii()


async def test_a_draft_needs_no_recipient(server):
    _, message = server.stored((await draft(server))["id"])
    assert (message["To"], message["Subject"]) == (None, "Your order")


async def test_a_named_folder_is_used_and_a_missing_one_is_not_created(server):
    path, _ = server.stored((await draft(server, folder="R&D 待审"))["id"])
    assert path.parent.parent.name == "R&-D &X4VboQ-"
    with pytest.raises(Misconfigured, match="no folder named Elsewhere"):
        await draft(server, folder="Elsewhere")


async def test_starttls_hides_the_password_and_the_draft(server):
    async with relaying(server.plain_port) as relay:
        saved = await draft(server, port=relay.port, security="starttls")
    assert server.stored(saved["id"])
    assert b"STARTTLS" in relay.sent
    assert b"AUTHENTICATE" not in relay.sent
    assert b"shipped" not in relay.sent


@pytest.mark.parametrize("security", ["tls", "starttls"])
@pytest.mark.parametrize("flaw", [{"tls": None}, {"host": "localhost"}], ids=["untrusted", "other name"])
async def test_a_certificate_must_be_trusted_and_name_the_host(server, security, flaw):
    port = server.port if security == "tls" else server.plain_port
    with pytest.raises(Unreachable, match="TLS"):
        await draft(server, security=security, port=port, **flaw)


async def test_probe_reports_the_credential_and_a_clear_connection(server):
    async with connected("mail", server.settings(security="none", port=server.plain_port)) as driver:
        probe = await driver.probe()
    assert (probe.credential, probe.warnings) == ("accepted", ("The password travels unencrypted.",))
    async with connected("mail", server.settings(password="wrong")) as driver:
        assert (await driver.probe()).credential == "refused"


@pytest.mark.parametrize(
    "flaw",
    [
        {"subject": "Hello\r\nBcc: other@example.com"},
        {"subject": "Hello\u2028Bcc: other@example.com"},
        {"subject": "Hello\n"},
        {"to": ["buyer@example.com\r\nBcc: other@example.com"]},
        {"to": "buyer@example.com, other@example.com"},
        {"to": ["Buyer <buyer@example.com>"]},
        {"cc": ['"buyer"@example.com']},
        {"cc": ["buyer%elsewhere.example@example.com"]},
        {"cc": ["=?utf-8?q?other=40elsewhere.example=2C?=@example.com"]},
        {"bcc": ["buyer"]},
        {"bcc": ["buyer@"]},
    ],
)
def test_a_header_cannot_be_smuggled_in(flaw):
    with pytest.raises(InvalidArguments) as raised:
        prepare(build("mail", OFFLINE), DRAFT, NOTE | flaw)
    assert raised.value.details["argument"] in flaw


def test_rules_see_one_spelling_of_each_recipient():
    payload = NOTE | {"to": " Buyer@EXAMPLE.com. ", "bcc": ["buyer@ｅxample.com", "audit@example.com"]}
    request = prepare(build("mail", OFFLINE), DRAFT, payload)
    assert (request.payload["to"], request.payload["cc"]) == (["buyer@example.com"], [])
    assert request.resources == ("recipient:audit@example.com", "recipient:buyer@example.com")


@pytest.mark.parametrize(
    "flaw", [{"sender": "not an address"}, {"host": "imaps://127.0.0.1"}, {"folder": "a\r\nb"}]
)
def test_bad_settings_are_refused(flaw):
    with pytest.raises(ValidationError):
        build("mail", OFFLINE | flaw)


PIECES = st.sampled_from(
    ["=?utf-8?q?a=0D=0ABcc:_x@example.com?=", "退款", " ", "word", ":", "\t", "🙏", "x" * 80]
)


@settings(derandomize=True, deadline=None)
@given(st.lists(PIECES, max_size=8).map("".join))
def test_any_subject_stays_one_header_and_reads_back(subject):
    request = prepare(build("mail", OFFLINE), DRAFT, NOTE | {"subject": subject})
    content = compose(request.payload, "<1@example.com>", None, None)
    message = email.message_from_bytes(content, policy=email.policy.default)
    assert (message["Subject"], message["Bcc"]) == (subject, None)
    assert max(map(len, content.splitlines())) <= 78


@settings(derandomize=True, deadline=None)
@given(st.text())
def test_folder_names_round_trip(name):
    assert encode_folder(name).isascii()
    assert decode_folder(encode_folder(name)) == name


@asynccontextmanager
async def plain_server(**answers):
    """An old server with only LOGIN, and no marked folder. An answer of None is silence."""
    heard = []
    answers = {"CAPABILITY": "* CAPABILITY IMAP4rev1\r\nTAG OK", "APPEND": "TAG OK", **answers}
    answers.setdefault("LIST", '* LIST () "." {12}\r\nINBOX.Drafts\r\nTAG OK')

    async def serve(reader, writer):
        writer.write(b"* OK ready\r\n")
        while line := (await reader.readline()).decode():
            heard.append(line.strip())
            tag, command = line.split()[:2]
            if command == "APPEND":
                writer.write(b"+ go on\r\n")
                await reader.readexactly(int(line.rpartition("{")[2].strip("}\r\n")) + 2)
            if answer := answers.get(command, "TAG OK"):
                writer.write(f"{answer.replace('TAG', tag)} done\r\n".encode())
        writer.close()

    async with await asyncio.start_server(serve, "127.0.0.1", 0) as listener:
        port = listener.sockets[0].getsockname()[1]
        yield OFFLINE | {"port": port, "security": "none", "password": 'p"w'}, heard


async def test_a_server_without_extensions_works():
    async with plain_server() as (account, heard), connected("mail", account) as driver:
        saved = (await call(driver, DRAFT, NOTE)).data
    assert (saved["folder"], saved["uid"]) == ("INBOX.Drafts", None)
    assert heard[1].endswith('LOGIN "support@example.com" "p\\"w"')


async def test_no_password_is_sent_if_starttls_is_not_offered():
    async with (
        plain_server() as (account, heard),
        connected("mail", account | {"security": "starttls"}) as driver,
    ):
        with pytest.raises(Misconfigured, match="STARTTLS"):
            await call(driver, DRAFT, NOTE)
    assert not [line for line in heard if "LOGIN" in line]


@pytest.mark.parametrize(
    ("answers", "error"),
    [
        ({"APPEND": "TAG NO [OVERQUOTA]"}, Rejected),
        ({"APPEND": None}, Interrupted),
        ({"LIST": None}, Unreachable),
        ({"LIST": '* LIST () "." {999999999999}\r\n'}, Unreachable),
    ],
)
async def test_a_failure_says_whether_the_draft_may_be_saved(answers, error):
    async with plain_server(**answers) as (account, _), connected("mail", account) as driver:
        with pytest.raises(error):
            await call(driver, DRAFT, NOTE, timeout=1.5)
