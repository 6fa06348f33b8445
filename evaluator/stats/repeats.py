"""What several attempts at each case show. Each function gives one figure a case, so the case stays the unit."""

import numpy as np
from numpy.typing import NDArray

Counts = NDArray[np.int64]


def pass_all(passes: Counts, attempts: Counts, k: int) -> NDArray[np.float64]:
    """pass^k (Yao et al., 2024): the chance that k attempts, drawn from those made, all pass."""
    chance = np.ones(len(passes))
    for drawn in range(k):
        chance *= np.maximum(passes - drawn, 0) / (attempts - drawn)
    return chance


def pass_any(passes: Counts, attempts: Counts, k: int) -> NDArray[np.float64]:
    """pass@k (Chen et al., 2021): the chance that at least one of k does."""
    return 1 - pass_all(attempts - passes, attempts, k)


def majority(cases: Counts, answers: Counts, passed: NDArray[np.bool_], size: int) -> NDArray[np.float64]:
    """For each case below `size`, whether its commonest answer passes. Tied answers share the case equally."""
    if not len(cases):
        return np.zeros(size)
    ballots, ballot_of, votes = np.unique(cases << 32 | answers, return_inverse=True, return_counts=True)
    case_of, right = ballots >> 32, np.bincount(ballot_of, passed) / votes
    most = np.zeros(size, np.int64)
    np.maximum.at(most, case_of, votes)
    top = votes == most[case_of]
    shares: NDArray[np.float64] = np.bincount(case_of[top], right[top], size) / np.maximum(
        np.bincount(case_of[top], minlength=size), 1
    )
    return shares
