"""Properties of `decide`, which is pure."""

from datetime import UTC, datetime
from ipaddress import ip_address
from types import SimpleNamespace

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from reach_admin.access.decision import decide, offered
from reach_admin.access.rules import Question, Rule
from reach_admin.access.specs import RuleSpec
from reach_admin.registry.catalog import Tool

seeded = settings(derandomize=True, max_examples=150, deadline=None, database=None)
STRICTNESS = {"allow": 0, "hold": 1, "deny": 2}

_LISTING = SimpleNamespace(name="shop", spec=SimpleNamespace(builtins=[]), reachable_by=lambda team: True)
TOOLS = [
    Tool(_LISTING, "get", {"effect": "read"}),
    Tool(_LISTING, "refund", {"risk": "low", "tags": ["money"]}),
    Tool(_LISTING, "drop", {"tags": ["delete"]}),
]


def rule(**fields):
    return Rule(RuleSpec(**fields), "agent a", 1)


def rules_that(*actions):
    conditions = st.fixed_dictionaries(
        {},
        optional={
            "effect": st.sampled_from(["read", "write"]),
            "tags": st.sampled_from([["money"], ["delete"]]),
            "resources": st.sampled_from([["order:*"], ["order:1"], ["table:a", "order:2"]]),
            "when": st.sampled_from(
                ["payload.amount > 100", "payload.amount <= 100", "payload.missing == 1"]
            ),
            "networks": st.sampled_from([["10.0.0.0/8"], ["::1/128"]]),
            "window": st.sampled_from(
                [{"start": "09:00", "end": "18:00"}, {"start": "22:00", "end": "02:00"}]
            ),
        },
    )
    patterns = st.sampled_from(["*.*", "shop.*", "shop.get", "shop.refund", "*.drop", "other.*"])
    return st.builds(
        lambda a, p, rest: rule(**{a: p}, **rest), st.sampled_from(actions), patterns, conditions
    )


any_rules = st.lists(rules_that("allow", "allow", "deny", "hold"), max_size=5)
questions = st.builds(
    Question,
    agent=st.just("a"),
    team=st.just("default"),
    tool=st.sampled_from(TOOLS),
    payload=st.fixed_dictionaries({}, optional={"amount": st.sampled_from([1, 100.5, 10**25, "many", None])}),
    resources=st.sampled_from([(), ("order:1",), ("order:1", "table:a")]),
    at=st.integers(0, 23).map(lambda hour: datetime(2027, 1, 4, hour, tzinfo=UTC)),
    address=st.sampled_from([None, ip_address("10.0.0.1"), ip_address("::1")]),
    scope=st.none(),
)


@seeded
@given(questions, any_rules, st.randoms())
def test_the_order_of_rules_does_not_matter(question, rules, random):
    assert decide(question, rules).decision == decide(question, random.sample(rules, len(rules))).decision


@seeded
@given(questions, any_rules, rules_that("deny", "hold"))
def test_adding_a_deny_or_a_hold_never_loosens(question, rules, added):
    assert (
        STRICTNESS[decide(question, [*rules, added]).decision] >= STRICTNESS[decide(question, rules).decision]
    )


@seeded
@given(questions, st.lists(rules_that("deny", "hold"), max_size=4))
def test_without_an_allow_all_is_denied(question, rules):
    assert decide(question, rules).decision == "deny"


@seeded
@given(questions, any_rules)
def test_the_tool_list_agrees_with_the_verdicts(question, rules):
    possible = {
        None: {"deny"},
        "always": {"deny", "hold"},
        "never": {"deny", "allow"},
        "sometimes": set(STRICTNESS),
    }
    assert decide(question, rules).decision in possible[offered(question.tool, "default", None, rules)]


@pytest.mark.parametrize(
    ("touched", "allowed", "held"),
    [
        ((), False, True),
        (("order:1",), True, True),
        (("order:1", "table:a"), False, True),
        (("t",), False, False),
    ],
)
def test_an_allow_must_cover_every_resource_and_a_hold_needs_one(touched, allowed, held):
    question = Question("a", "default", TOOLS[0], {}, touched, datetime.now(UTC))
    assert (decide(question, [rule(allow="*", resources=["order:*"])]).decision == "allow") is allowed
    assert (
        decide(question, [rule(allow="*"), rule(hold="*", resources=["order:*"])]).decision == "hold"
    ) is held


@pytest.mark.parametrize(
    ("moment", "is_open"),
    [
        ("2027-01-08T14:00", True),
        ("2027-01-08T17:59", True),
        ("2027-01-08T18:00", False),
        ("2027-01-07T17:00", False),
    ],
)
def test_a_window_past_midnight_belongs_to_the_day_on_which_it_opens(moment, is_open):
    friday_night = {"days": ["fri"], "start": "22:00", "end": "02:00", "timezone": "Asia/Shanghai"}
    question = Question("a", "default", TOOLS[0], {}, (), datetime.fromisoformat(f"{moment}Z"))
    assert (decide(question, [rule(allow="*", window=friday_night)]).decision == "allow") is is_open
