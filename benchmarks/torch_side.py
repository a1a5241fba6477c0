"""Times one PyTorch twin in one way, and prints a JSON line per mode. `networks.py` runs it."""

import json
import sys

import torch
from torch.nn.utils.fusion import fuse_conv_bn_eval

from benchmarks import torch_hinet, torch_rednet
from benchmarks.timing import median_seconds

SIZE, BATCH = 256, 8


def fold_batch_norm(model):
    for layer in model.modules():
        if isinstance(layer, torch_rednet.ConvNorm):
            layer[0], layer[1] = fuse_conv_bn_eval(layer[0], layer[1]), torch.nn.Identity()


def rednet():
    """The model, its inputs, and its loss."""
    labels = torch.arange(BATCH) % 2
    images = torch.randint(256, (BATCH, 1, SIZE, SIZE)).float()
    return torch_rednet.REDNet(), [images], lambda y: torch.nn.functional.cross_entropy(y, labels)


def hinet():
    """Half of the batch is carriers, and half secrets."""
    return torch_hinet.HiNet(), [torch.rand(BATCH // 2, 12, SIZE // 2, SIZE // 2)] * 2, None


TWINS = {"rednet": rednet, "hinet": hinet}


def seconds_per_batch(name, way, mode):
    model, inputs, loss = TWINS[name]()
    model.train(mode == "train")
    tuned, half = way != "eager", way in ("bfloat16", "compiled")
    if tuned and mode == "infer":
        fold_batch_norm(model)
    if tuned:
        model = model.to(memory_format=torch.channels_last)
        inputs = [x.contiguous(memory_format=torch.channels_last) for x in inputs]
    if half and mode == "infer":
        model, inputs = model.bfloat16(), [x.bfloat16() for x in inputs]
    forward = model
    if way == "compiled":
        forward = torch.compile(model, options={"freezing": mode == "infer"})
    optimizer = torch.optim.AdamW(model.parameters(), fused=tuned)

    def infer():
        with torch.no_grad():
            forward(*inputs)

    def train():
        optimizer.zero_grad()
        with torch.autocast("cpu", enabled=half):
            value = loss(forward(*inputs))
        value.backward()
        optimizer.step()

    return median_seconds(train if mode == "train" else infer)


if __name__ == "__main__":
    name, way, *modes = sys.argv[1:]
    for mode in modes:
        print(
            json.dumps({"mode": mode, "images_per_s": BATCH / seconds_per_batch(name, way, mode)})
        )
