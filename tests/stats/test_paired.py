import numpy as np
import pytest
from scipy import stats

from evaluator.stats.paired import compare_paired


@pytest.mark.parametrize(("better", "worse", "same"), [(12, 3, 85), (0, 6, 10), (5, 5, 0), (40, 61, 399)])
def test_pass_or_fail_scores_get_mcnemars_exact_test(better, worse, same):
    found = compare_paired([0] * better + [1] * worse + [1] * same, [1] * better + [0] * worse + [1] * same)
    assert found.p_value == pytest.approx(stats.binomtest(better, better + worse).pvalue)
    assert (found.better, found.worse) == (better, worse)


def test_graded_scores_get_the_paired_t_test():
    first, second = np.random.default_rng(0).beta([[2], [2.5]], 2, (2, 60))
    assert compare_paired(first, second).p_value == pytest.approx(stats.ttest_rel(first, second).pvalue)


def test_no_change_is_no_evidence_and_no_certainty():
    found = compare_paired([1, 0, 1] * 10, [1, 0, 1] * 10)
    assert (found.p_value, found.p_drop) == (1, 1)
    assert found.ci_low < 0 == found.difference < found.ci_high


@pytest.mark.parametrize(("cases", "repeats"), [(30, 1), (200, 1), (200, 4)])
def test_the_interval_covers_the_true_difference(cases, repeats):
    random, covered = np.random.default_rng(1), 0
    for _ in range(1000):
        chance = random.beta(1.2, 0.8, cases)
        found = compare_paired(*(random.binomial(repeats, chance * skill) / repeats for skill in (1, 0.8)))
        covered += found.ci_low <= -0.12 <= found.ci_high
    assert 930 <= covered <= 975
