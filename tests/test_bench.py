import jax
import pytest

import redjax


def test_it_counts_and_times_both_modes():
    infer, train = redjax.benchmark(["rednet_lite"], size=32, batch_size=2, seconds=0)
    parameters = redjax.load("xray").variables["params"]
    assert (infer["mode"], train["mode"]) == ("infer", "train")
    assert infer["parameters"] == sum(leaf.size for leaf in jax.tree.leaves(parameters))
    assert 2 < train["gflops"] / infer["gflops"] < 4
    assert train["images_per_s"] * train["latency_ms"] == pytest.approx(2000)
    assert train["peak_memory_mb"] > infer["peak_memory_mb"] > 0
