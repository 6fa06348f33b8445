import itertools

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from evaluator.stats.intervals import mean_interval
from evaluator.stats.repeats import majority, pass_all, pass_any


@settings(derandomize=True, deadline=None, max_examples=50)
@given(st.lists(st.booleans(), min_size=1, max_size=7), st.data())
def test_the_estimators_equal_a_count_over_every_choice_of_k(attempts, data):
    k = data.draw(st.integers(1, len(attempts)))
    choices = list(itertools.combinations(attempts, k))
    counts = np.array([sum(attempts)]), np.array([len(attempts)])
    assert pass_any(*counts, k)[0] == pytest.approx(np.mean([any(choice) for choice in choices]))
    assert pass_all(*counts, k)[0] == pytest.approx(np.mean([all(choice) for choice in choices]))


def test_a_plurality_wins_and_a_tie_is_shared():
    cases, answers = np.array([0, 0, 0, 0, 1, 1, 2, 2, 2]), np.array([7, 7, 8, 9, 7, 8, 8, 8, 7])
    assert majority(cases, answers, answers == 7, 4).tolist() == [1, 0.5, 0, 0]


def test_the_interval_of_a_pooled_figure_covers_the_truth():
    random, covered = np.random.default_rng(0), 0
    for _ in range(1000):
        sizes = random.choice([1, 2, 3], 200, p=[0.55, 0.35, 0.1])
        low, high = mean_interval(random.binomial(sizes, random.beta(1.4, 0.6, 200)) / sizes, sizes)
        covered += low <= 0.7 <= high
    assert 930 <= covered <= 970
