import numpy as np
from hypothesis import given, settings
from hypothesis import strategies as st

from sklearn_hybrid.objectives.subproblems import highest


@settings(derandomize=True, deadline=None, database=None)
@given(st.lists(st.sampled_from([-np.inf, -1.0, 0.0, 2.0, np.inf]), min_size=1), st.integers(1, 9))
def test_the_highest_are_distinct_places_of_what_a_sort_puts_last(values, count):
    places = highest(np.array(values), count).tolist()
    assert len(set(places)) == len(places)
    assert sorted(values[k] for k in places) == sorted(values)[-count:]
