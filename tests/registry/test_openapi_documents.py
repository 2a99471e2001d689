import json

import pytest
import yaml
from hypothesis import given, settings
from hypothesis import strategies as st

from reach_admin.registry import documents


def parse(text, **options):
    return documents.parse(text if isinstance(text, bytes) else text.encode(), limit=10**7, **options)


@pytest.mark.parametrize(
    "text", ['名称: "订单"\nnote: |\n  a\n  b\n', '{\n"名称": "订单",\n"note": "a\\nb\\n"}']
)
@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
@pytest.mark.parametrize("newline", ["\n", "\r\n"])
def test_files_as_people_save_them(text, encoding, newline):
    assert parse(text.replace("\n", newline).encode(encoding)) == {"名称": "订单", "note": "a\nb\n"}


def test_scalars_keep_their_meaning():
    text = "[09:00, 18:00, 2027-01-02, no, on, NO, =, 007, 1_000, .inf, 1e999, '1', !!str 2]"
    assert parse(text) == [*text[1:-1].split(", ")[:-2], "1", "2"]
    assert parse("[true, False, ~, null, -3, 0x1F, 1.5, 1e3]") == [True, False, None, None, -3, 31, 1.5, 1000]
    assert parse("200: a\ntrue: b\n1.10: c\n~: d") == {"200": "a", "true": "b", "1.10": "c", "~": "d"}


def test_big_integers_are_exact():
    assert parse(f"id: {10**25 + 1}") == parse(f'{{"id": {10**25 + 1}}}') == {"id": 10**25 + 1}


def test_an_empty_file_is_none():
    assert parse("") is parse("# nothing\n") is None
    assert parse("---\na: 1\n---\n") == {"a": 1}


def test_aliases_and_merges_give_separate_copies():
    value = parse("a: &a {x: [1], y: 1}\nb: {y: 2, <<: *a}\nc: *a", unique_keys=True)
    assert value == {"a": {"x": [1], "y": 1}, "b": {"x": [1], "y": 2}, "c": {"x": [1], "y": 1}}
    assert value["a"]["x"] is not value["c"]["x"]


def test_a_block_of_text_may_start_with_a_tab():
    assert parse("a: |-\n  \t\n  text\n") == {"a": "\t\ntext"}


BOMB = "a0: &a0 [x, x]\n" + "".join(f"a{n + 1}: &a{n + 1} [{f'*a{n}, ' * 9}]\n" for n in range(30))
LADDER = "a0: &a0 []\n" + "".join(f"a{n + 1}: &a{n + 1} [*a{n}]\n" for n in range(200))


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (BOMB, "aliases expand"),
        (f"a: &a {'x' * 100_000}\nb: [{'*a, ' * 1000}]", "aliases expand"),
        (LADDER, "levels deep"),
        ("a: &a [*a]", "line 1, column 8: this alias"),
        ("[" * 200 + "]" * 200, "column 129: nested"),
        ("[" * 100_000, "nest"),
        ('{"a":' * 200 + "1" + "}" * 200, "column 641: nested"),
        ('{"a":' * 1000 + "1" + "}" * 1000, "column 641: nested"),
        ('{"a":' * 100_000, "line 1"),
        ("a: 1\nhunter2: 1\nhunter2: 2", "line 3, column 1: this key appears twice"),
        ('{"hunter2": {"b": 1}, "b": 1,\n "hunter2": 2}', "line 2, column 2: this key appears twice"),
        ('{"a": hunter2}', "line 1, column 7: not valid JSON"),
        ('{"a": NaN}', "not valid JSON"),
        ('{"a": "\\ud800"}', "not valid JSON"),
        ("a: 1\nb: hunter2: x", "line 2, column 11: mapping values"),
        ("a:\n\tb: hunter2", "line 2, column 1: .* indent with spaces"),
        ('{\n// hunter2\n"a": 1}', "line 2, column 1: not valid JSON"),
        ("a: !hunter2", "tag is not supported"),
        ("a: !!python/object/apply:os.getcwd []", "tag is not supported"),
        ("a: *hunter2", "quote a value"),
        ("a: {{hunter2}}", "a key must be text"),
        ("a: 1\n---\nb: 2", "second document"),
        ("a: 1\nb: hunter2\x01", "line 2, column 11: YAML allows no control"),
        ("a: 1\nb: 订单".encode("gbk"), "line 2, column 4: this is not UTF-8"),
        (b" " * (10**7 + 1), "larger than the limit"),
    ],
    ids=lambda value: ascii(value[:24]),
)
def test_bad_documents_name_the_cause_but_not_the_text(text, message):
    with pytest.raises(ValueError, match=message) as raised:
        parse(text, unique_keys=True)
    assert "hunter2" not in str(raised.value)


def test_the_last_repeated_key_wins_by_default():
    assert parse("a: 1\na: 2") == parse('{"a": 1, "a": 2}') == {"a": 2}


VALUES = st.recursive(
    st.none() | st.booleans() | st.integers() | st.text("ab:#-'\"\n 订", max_size=6),
    lambda inner: (
        st.lists(inner, max_size=3) | st.dictionaries(st.text("ab<", max_size=3), inner, max_size=3)
    ),
    max_leaves=8,
)


@settings(derandomize=True, max_examples=60, deadline=None)
@given(VALUES)
def test_json_and_yaml_round_trip(value):
    assert parse(json.dumps({"v": value})) == parse(yaml.safe_dump({"v": value})) == {"v": value}


@settings(derandomize=True, max_examples=150, deadline=None)
@given(st.text('{}[]":,&*!<|>-?a1 \n\t', max_size=16))
def test_any_text_gives_json_or_a_placed_error(text):
    try:
        value = parse(text)
    except ValueError as error:
        assert str(error).startswith("line ")
    else:
        assert json.loads(json.dumps(value)) == value
