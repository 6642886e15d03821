import pytest
from hypothesis import assume, given
from hypothesis import strategies as st
from scipy.stats import spearmanr

from mapo.analysis.agreement import Errors, errors_of, ordered_rightly, rank_correlation


def test_errors_are_shares_of_the_measurement():
    assert errors_of([(11, 10), (8, 10), (16, 10)]) == Errors(3, 30, 20, 60, "%")


def test_rates_differ_by_points():
    assert errors_of([(2, 1), (50, 53)], in_points=True) == Errors(2, 2, 2, 3, "points")


def test_a_measured_zero_is_either_right_or_wholly_wrong():
    assert errors_of([(0, 0), (7, 0)]) == Errors(2, 50, 50, 100, "%")


@given(st.lists(st.tuples(st.integers(0, 6), st.integers(0, 6)), min_size=2))
def test_rank_correlation_is_spearmans_with_ties(pairs):
    predicted, measured = zip(*pairs, strict=True)
    assume(len(set(predicted)) > 1 and len(set(measured)) > 1)
    assert rank_correlation(pairs) == pytest.approx(spearmanr(predicted, measured).statistic)


@pytest.mark.parametrize("pairs", [[], [(1, 2)], [(1, 2), (1, 3)]])
def test_rows_with_no_order_have_no_correlation(pairs):
    assert rank_correlation(pairs) is None


def test_only_clear_differences_count_for_order_and_a_tie_is_wrong():
    # 100 and 110 are too close. Of the other two pairs, 5 < 9 is right and 9 = 9 is not.
    assert ordered_rightly([(9, 100), (5, 110), (9, 200)]) == (1, 2)
