import jax
import numpy as np
import pytest
import torch
from torch.utils.flop_counter import FlopCounterMode

import redjax
from benchmarks import torch_rednet
from redjax.bench.flops import gigaflops
from redjax.detect.models.rednet import REDNet


def test_it_counts_and_times_both_modes():
    infer, train = redjax.benchmark(["rednet_lite"], size=32, batch_size=2, seconds=0)
    parameters = redjax.load("xray").variables["params"]
    assert (infer["mode"], train["mode"]) == ("infer", "train")
    assert infer["parameters"] == sum(leaf.size for leaf in jax.tree.leaves(parameters))
    assert 2 < train["gflops"] / infer["gflops"] < 4
    assert train["images_per_s"] * train["latency_ms"] == pytest.approx(2000)
    assert train["peak_memory_mb"] > infer["peak_memory_mb"] > 0


def test_operations_are_counted_as_pytorch_counts_them():
    network = REDNet()
    images = np.zeros((1, 64, 64, 1), np.float32)
    shapes = jax.eval_shape(network.init, jax.random.key(0), images)

    def logits(variables):
        return network.apply(variables, images, train=True, mutable="batch_stats")[0]

    with FlopCounterMode(display=False) as counter:
        torch_rednet.REDNet()(torch.zeros(2, 1, 64, 64))
    assert gigaflops(logits, shapes) == pytest.approx(counter.get_total_flops() / 2e9, rel=0.01)
