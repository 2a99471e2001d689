from hypothesis import given, settings
from hypothesis import strategies as st

from connectors.jsonwalk import parts

_values = st.recursive(
    st.sampled_from([1, 2.5, "text", True, None]),
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(st.sampled_from("abc"), inner),
)


def by_recursion(value):
    if not isinstance(value, dict | list):
        return set(), [repr(value)], 0
    names, leaves, depth = set(value) if isinstance(value, dict) else set(), [], 0
    for found in map(by_recursion, value.values() if isinstance(value, dict) else value):
        names, leaves, depth = names | found[0], leaves + found[1], max(depth, found[2])
    return names, sorted(leaves), depth + 1


@settings(derandomize=True, deadline=None, database=None)
@given(_values)
def test_no_name_leaf_or_level_is_missed(value):
    names, leaves, depth = parts(value)
    assert (names, sorted(map(repr, leaves)), depth) == by_recursion(value)
