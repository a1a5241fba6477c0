import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import stats
from sklearn.metrics import roc_auc_score

from redjax.detect import metrics
from redjax.report.intervals import mean_interval


@given(st.integers(0, 999), st.floats(-1, 4), st.integers(1, 3), st.integers(0, 2))
def test_errors_match_a_search_over_every_threshold(seed, shift, draws, decimals):
    random = np.random.default_rng(seed)
    covers = random.normal(0, 1, 120).round(decimals)
    stegos = random.normal(shift, 1, (120, draws)).round(decimals)
    rates = np.array(
        [((covers > t).mean(), (stegos <= t).mean()) for t in [-99, *covers, *stegos.flat]]
    )
    found = metrics.errors(covers, stegos)
    assert found["p_e"] == pytest.approx(rates.mean(1).min())
    assert found["p_fa"] == pytest.approx((covers > found["threshold"]).mean())
    assert found["p_md"] == pytest.approx((stegos <= found["threshold"]).mean())
    for percent in (1, 5):
        wanted = rates[rates[:, 0] <= percent / 100, 1].min()
        assert found[f"p_md_at_{percent}_percent_fa"] == pytest.approx(wanted)
    labels = [0] * covers.size + [1] * stegos.size
    assert found["auc"] == pytest.approx(roc_auc_score(labels, [*covers, *stegos.flat]))


def test_intervals_resample_patients_and_not_images():
    random = np.random.default_rng(0)
    covers, stegos = random.normal(0, 1, 25).repeat(16), random.normal(1, 1, (25, 1)).repeat(16, 0)

    def width(groups):
        results = metrics.summary(covers, stegos, groups, threshold=0.5)
        wanted = ((covers > 0.5).mean() + (stegos <= 0.5).mean()) / 2
        assert results["error_at_val_threshold"] == pytest.approx(wanted)
        low, high = results["intervals"]["error_at_val_threshold"]
        assert low < wanted < high
        return high - low

    assert width(np.arange(400) // 16) / width(np.arange(400)) == pytest.approx(4, rel=0.2)


@pytest.mark.parametrize(("wrong", "count"), [(0, 4), (4, 4), (0, 100), (7, 50)])
def test_the_interval_of_a_share_is_clopper_and_pearsons(wrong, count):
    exact = stats.binomtest(wrong, count).proportion_ci()
    close = pytest.approx(exact, abs=0.08 * (exact.high - exact.low))
    is_wrong = np.arange(count) < wrong
    assert mean_interval(is_wrong, (0, 1)) == close
    results = metrics.summary(is_wrong - 0.5, np.ones((count, 2)), range(count), threshold=0)
    assert results["intervals"]["p_fa_at_val_threshold"] == close


def test_four_images_without_an_error_promise_little():
    results = metrics.summary(-np.arange(1, 5), np.ones((4, 1)), list("abcd"), threshold=0)
    assert (results["p_e"], results["auc"]) == (0, 1)
    assert results["intervals"]["p_e"] == [0, pytest.approx(0.5)]
    assert results["intervals"]["auc"][0] < 0.5


def test_the_interval_of_a_mean_is_no_narrower_than_students():
    for count, most in ((3, 2), (100, 1.25)):
        values = np.random.default_rng(count).normal(30, 4, count)
        wanted = np.ptp(stats.ttest_1samp(values, 0).confidence_interval())
        assert 0.95 < np.ptp(mean_interval(values)) / wanted < most
    assert mean_interval([30.0]) is None
