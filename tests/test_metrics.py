import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from sklearn.metrics import roc_auc_score

from redjax.detect import metrics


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
