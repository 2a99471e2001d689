from types import SimpleNamespace

from hypothesis import given
from hypothesis import strategies as st

from reach_admin.access.callers import Caller
from tests.access.test_decide import TOOLS, rule, seeded

PATTERNS = ["*", "*.*", "s*", "sh*.get", "shop.*", "shop.g*", "shop.get", "shop.drop", "*.drop", "other.get"]


@seeded
@given(st.lists(st.sampled_from(PATTERNS), max_size=6), st.sampled_from(TOOLS))
def test_the_rules_near_a_tool_include_each_that_is_about_it_once(patterns, tool):
    row = SimpleNamespace(name="a", team=SimpleNamespace(name="t"), keys=SimpleNamespace(all=list))
    caller = Caller(SimpleNamespace(**vars(row), definition={}), {})
    caller.rules = [rule(deny=pattern) for pattern in patterns]
    about = [one for one in caller.rules_near(tool) if one.is_about(tool)]
    assert sorted(about, key=id) == sorted(caller.rules_about(tool), key=id)
