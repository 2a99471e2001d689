"""Strategies for text that is nearly right, and how long the fuzzing tests run.

FUZZ_EXAMPLES=100 makes each run that many times longer. FUZZ_SEED varies it.
"""

import os
import re

from hypothesis import HealthCheck, given, seed, settings
from hypothesis import strategies as st

EXAMPLES, SEED = int(os.environ.get("FUZZ_EXAMPLES", "0")), int(os.environ.get("FUZZ_SEED", "1"))


def fuzzed(*strategies, examples=100):
    brief = settings(
        max_examples=examples * (EXAMPLES or 1),
        database=None,
        deadline=None,
        suppress_health_check=list(HealthCheck),
    )
    return lambda test: seed(SEED)(brief(given(*strategies)(test)))


def joined(pieces, most=10):
    return st.lists(st.sampled_from(pieces), max_size=most).map("".join)


def mutated(samples, pieces):
    """One of the samples with a few of its words and signs replaced, removed or added to."""

    def apply(sample, edits):
        parts = re.findall(r"\w+|.", sample, re.DOTALL)
        for place, dropped, piece in edits:
            start = place % len(parts or [0])
            parts[start : start + dropped] = [piece]
        return "".join(parts)

    edit = st.tuples(st.integers(0, 2000), st.integers(0, 2), st.sampled_from(["", *pieces]))
    return st.builds(apply, st.sampled_from(samples), st.lists(edit, min_size=1, max_size=3))


def values(names, leaves):
    return st.recursive(
        leaves,
        lambda inner: (
            st.lists(inner, max_size=3) | st.dictionaries(st.sampled_from(names), inner, max_size=3)
        ),
        max_leaves=10,
    )
