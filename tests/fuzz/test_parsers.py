"""Our own parsers on mangled input: only declared errors, and nothing gets past what they guard."""

import json
import posixpath
import re
import sys
import unicodedata
from contextlib import suppress
from decimal import Decimal
from urllib.parse import unquote

import pytest
import yaml
from hypothesis import strategies as st
from pydantic import ValidationError

from connectors import Forbidden, InvalidArguments, jsontext, placeholders, selectors
from connectors.flow import Flow
from connectors.unicode import normalised
from reach_admin.audit import terms
from reach_admin.audit.filters import Filters
from reach_admin.audit.proof import bundles, merkle, notes
from reach_admin.audit.redaction import REDACTED, Scrubber, compile_paths, redact
from reach_admin.config import files
from reach_admin.errors import Invalid
from reach_admin.gateway import sessions
from reach_admin.gateway.flows.inputs import filled
from reach_admin.gateway.masking import MASKED, Mask
from reach_admin.jobs.outcomes import Failure
from reach_admin.registry import documents
from reach_admin.registry.toolsearch.query import sentences
from tests.fuzz.inputs import fuzzed, joined, mutated, values
from tests.support.contract import build, prepare
from tests.support.http_upstream import operation

REFUSED = (Forbidden, InvalidArguments)
SPELLINGS = "%2e %2F %25 %5c %3b %20 %c0%ae %u002e .. .json notes private PRIVATE a"
PATH = [*"/\\.; ?#%ſ．／‥\t\u0301", *SPELLINGS.split()]
LIMITS = {"allowed_paths": ["/notes/*"], "forbidden_paths": ["/notes/private/*"]}
NOTE = operation("note", "GET /notes/{id}/text", ["id"])
FILE = operation("file", "GET /notes/{id}", ["id"], arguments={"id": {"slashes": "keep"}})
HTTP = build("http", {"url": "http://127.0.0.1:9/v1", **LIMITS}, [NOTE, FILE])
GENERIC = build("http", {"url": "http://127.0.0.1:9/v1", **LIMITS})
FILES = build("file", {"root": "/srv/share", "forbidden_paths": ["notes/private"]})


def readings(path):
    """The segments that servers of different habits would route by."""
    for text in (path, unquote(path), unquote(unquote(path))):
        folded = unicodedata.normalize("NFKC", text).replace("\\", "/")
        for each in (text, folded, re.sub(";[^/]*", "", folded)):
            yield posixpath.normpath(each).split("/")[1:]


@fuzzed(joined(PATH), examples=200)
def test_a_path_never_leaves_its_prefix_or_enters_a_forbidden_one(text):
    asked = [(GENERIC, "http.get", {"path": f"/notes/{text}"}), (HTTP, "note", {"id": text})]
    for driver, name, payload in [*asked, (HTTP, "file", {"id": text})]:
        with suppress(*REFUSED):
            path = prepare(driver, name, payload).plan.path
            assert re.fullmatch(r"[!-~]+", path) and not set(path) & set("?#\\")
            for segments in readings(path):
                assert segments[0] == "notes" and "".join(segments[1:2]).lower() != "private"
                assert name != "note" or segments[2:] == ["text"]


@pytest.mark.parametrize(
    ("name", "value"), [("note", ";"), ("file", "a/;b"), ("file", "private\\a"), ("file", "priv%61te")]
)
def test_an_argument_that_a_lax_server_would_route_elsewhere_is_refused(name, value):
    with pytest.raises(REFUSED):
        prepare(HTTP, name, {"id": value})


@fuzzed(joined(PATH))
def test_a_file_path_stays_under_the_root_and_out_of_hidden_folders(text):
    with suppress(*REFUSED):
        path = prepare(FILES, "file.read", {"path": text}).payload["path"]
        assert posixpath.normpath(f"/root/{path}") == f"/root/{path}".removesuffix("/")
        assert not f"{path.casefold()}/".startswith("notes/private/")


NUMBERS = ["0", "1", "9" * 19, "0" * 19, "-", ".", "e", "E-", "e-", "+"]


@fuzzed(joined(NUMBERS, 6) | mutated(['{"a": [1.5, "\\u00e9", null]}'], [*NUMBERS, *'[]{}",:\\', "\\ud800"]))
def test_json_is_read_as_the_standard_library_reads_it_or_refused(text):
    with suppress(json.JSONDecodeError):
        value = jsontext.loads(text.encode())
        assert json.loads(jsontext.dumps(value), parse_int=float) == json.loads(text, parse_int=float)


@pytest.mark.parametrize("number", ["1e-" + "9" * 20, "0e" + "9" * 20, "-0.0E-" + "9" * 17])
def test_a_vast_exponent_is_zero(number):
    assert jsontext.loads(number.encode()) == 0


def test_a_fraction_too_small_for_a_float_keeps_its_digits():
    assert jsontext.loads(f"0.{'0' * 400}1".encode()) == Decimal("1e-401")


YAML = [
    *"{}[],:-?#&*!|>'\"\n\t",
    " ",
    ": ",
    "<<",
    "&x ",
    "*x",
    "!!int ",
    "---\n",
    "\x85",
    "\u2028",
    "1e3",
    "\xa0",
    "~",
]
SAMPLE = "a: &x {b: [1, 'two'], c: null}\nd:\n  <<: *x\n  e: |\n    text\nf:\n- 09:00\n- \"\\t\"\n"


def read(text):
    return documents.parse(text.encode(), limit=10**6, unique_keys=True)


@fuzzed(mutated([SAMPLE], YAML), examples=200)
def test_a_document_has_a_placed_error_or_survives_an_export(text):
    try:
        value = read(text)
    except ValueError as error:
        assert str(error).startswith("line ")
    else:
        assert read(files.write({"v": value})) == {"v": value}


@fuzzed(
    joined([*YAML, *["0x", "0o", "1", "_", ".", "e", "null", "NULL", "true", "no", "=", "\ufeff", "\x00"]], 4)
)
def test_any_text_survives_an_export(text):
    written = files.write({text: text})
    assert read(written) == yaml.safe_load(written) == {text: text}


DATA = {"a": {"b": [1, "two", {"c": "{a}"}], "big": "1e999"}, "steps": {"$session": "a"}}
TEMPLATE = [*"{}.$0-", "a", "b", "c", "steps", "{a.b}", "{steps.one}", "000000000", "٣"]


@fuzzed(joined(TEMPLATE))
def test_a_reference_finds_what_is_there_or_is_refused(text):
    with suppress(InvalidArguments):
        assert (placeholders.fill(text, DATA) == text) == (not placeholders.names(text))
    with suppress(Failure):
        filled({"x": [text]}, DATA, {"one": DATA})
    with suppress(Failure):
        found, expected = sessions.resolved({"$session": text}, DATA), DATA
        for step in text.split("."):
            expected = expected[int(step) if isinstance(expected, list) else step]
        assert found is expected


def test_a_long_index_is_not_cut_short():
    with pytest.raises(LookupError):
        sessions.value_at("0000000005", ["first"])


EXPRESSIONS = ["steps.one.a.b[?@ > `1`] | [0:2]", "{x: ceil(to_number(payload.a.big)), y: max_by(a.b, &c)}"]


@pytest.mark.filterwarnings("ignore:deprecated string literal")
@fuzzed(mutated(EXPRESSIONS, [*"()[]{}.,|&*@`'\"!:-0", "steps", "two", "avg", "sort", "merge", "join"]))
def test_an_expression_is_refused_or_selects_or_does_not_fit(text):
    steps = {"one": {"call": "a.b"}, "two": {"call": "a.b", "payload": {"x": {"$select": text}}}}
    with suppress(ValidationError):
        assert Flow(steps=steps).steps["two"].needs <= {"one"}
    with suppress(ValueError):
        selectors.select(selectors.checked(text), {**DATA, "payload": DATA, "steps": {"one": DATA}})


@pytest.mark.parametrize("expression", ["(" * 3000 + "a" + ")" * 3000, "a" + "|a" * 3000])
def test_a_deep_expression_is_refused(expression):
    with pytest.raises(ValueError, match="nested too deeply"):
        selectors.checked(expression)


STEPS = ["a", "b", "0", "*"]


def at(value, path):
    """What a dotted path names, starting here."""
    if not path:
        yield value
    elif isinstance(value, dict | list):
        for name, item in value.items() if isinstance(value, dict) else enumerate(value):
            yield from at(item, path[1:]) if path[0] in (str(name), "*") else ()
            yield from at(item, path) if isinstance(value, list) else ()


@fuzzed(values(STEPS, st.just("x")), st.lists(st.lists(st.sampled_from(STEPS), min_size=1, max_size=3)))
def test_redacting_and_masking_agree_and_leave_nothing_that_a_path_names(value, paths):
    dotted = [".".join(path) for path in paths]
    redacted = redact(value, compile_paths(dotted), [])
    assert all(found == REDACTED for path in paths for found in at(redacted, path))
    assert json.dumps(Mask(dotted).over(value)).replace(MASKED, REDACTED) == json.dumps(redacted)


@pytest.mark.timeout(60)
def test_stars_do_not_multiply_over_nested_lists():
    value = [{"b": "PRIVATE"}]
    for _ in range(60):
        value = [value]
    assert "PRIVATE" not in str(redact(value, compile_paths(["*." * 12 + "b"]), []))


def test_a_secret_that_is_part_of_the_replacement_does_not_multiply():
    parts = [REDACTED[start:end] for start in range(7) for end in range(start + 4, 11)]
    assert Scrubber(["the secret", *parts]).scrub("a: the secret") == f"a: {REDACTED}"


@fuzzed(st.text(), st.text(), st.text())
def test_a_call_is_found_by_any_words_that_it_holds(before, text, after):
    held = terms.words([f"{before} {text} {after}"])
    assert set(terms.sought(text)) <= set(held) and not any("\0" in word for word in held)
    assert all(meaning[0][0] for sentence in sentences(text) for meaning in sentence)


@fuzzed(mutated(["2027-01-02T03:04:05.6+08:00", "15m", "1798859045"], [*"-+ :.TZe09", "9999", "0001", "nan"]))
def test_a_time_is_refused_or_usable(text):
    with suppress(Invalid):
        since = Filters.parse({"since": text}).since
        assert since is None or abs(since.timestamp()) < 1e12


MARKS = "a" + "\u0301" * 400_000 + "\u0316" * 400_000


@pytest.mark.timeout(60)
def test_a_long_run_of_combining_marks_is_no_slower_than_other_text():
    """Sorting these marks would take ten minutes."""
    assert len(terms.words([MARKS])) == 1
    assert prepare(HTTP, "note", {"id": MARKS})


def test_every_combining_mark_counts_towards_a_run():
    letters = re.findall(r"\w", "".join(map(chr, range(sys.maxunicode))))
    marks = [one for one in letters if unicodedata.combining(unicodedata.normalize("NFKD", one)[0])]
    assert marks == ["\uff9e", "\uff9f"]


@fuzzed(joined(["e", "\u0301", "\u0316", "．", "ﬁ", "订单" * 20, "ｶ\uff9e"], 20))
def test_ordinary_text_is_normalised_as_python_does_it(text):
    assert normalised("NFKC", text) == unicodedata.normalize("NFKC", text)


SIGNER = notes.Signer("log.test", bytes(32))
FACTS = json.dumps({"event": "call.succeeded", "body": "0"})
HEAD = notes.Checkpoint("log.test", 2, merkle.node_hash(merkle.leaf_hash(FACTS.encode()), bytes(32)))
SIGNED = notes.sign(HEAD.text(), [SIGNER])
ENTRY = bundles.Proven(0, FACTS, None, [bytes(32)])
EVIDENCE = b"".join(bundles.write({}, SIGNED, [ENTRY], [SIGNER])).decode()
DAMAGE = [
    *'\n\r —+=/"{}[],0',
    "\n\n",
    "AAAA",
    "-1",
    "1e9",
    "null",
    "true",
    "signed",
    "\\n",
    "\\u0000",
    "9" * 30,
]


@fuzzed(mutated([SIGNED, str(SIGNER.public)], DAMAGE))
def test_a_damaged_checkpoint_or_key_is_refused_or_says_the_same(text):
    with suppress(Invalid):
        assert notes.Checkpoint.verified(text, [SIGNER.public]) == HEAD
    with suppress(Invalid):
        assert notes.PublicKey.parse(text) == SIGNER.public


@fuzzed(mutated([EVIDENCE], DAMAGE), examples=200)
def test_damaged_evidence_is_refused_or_says_the_same(tmp_path, text):
    (path := tmp_path / "evidence.jsonl").write_text(text)
    reader = bundles.Reader(path, [SIGNER.public])
    with suppress(Invalid):
        assert (list(reader.entries()), reader.head, reader.about) == ([ENTRY], HEAD, {})
