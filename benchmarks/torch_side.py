"""Times one PyTorch twin in one way, and prints a JSON line per mode. Other benchmarks run it."""

import argparse
import json

import torch
from torch.nn import functional
from torch.nn.utils.fusion import fuse_conv_bn_eval

from benchmarks import torch_dra_paper, torch_rednet
from benchmarks.timing import median_seconds

DEVICE = "cuda" if torch.cuda.is_available() else "cpu"


def fold_batch_norm(model):
    for layer in model.modules():
        if isinstance(layer, torch_rednet.ConvNorm):
            layer[0], layer[1] = fuse_conv_bn_eval(layer[0], layer[1]), torch.nn.Identity()


def rednet(size, batch):
    """The model, its inputs, and its loss."""
    labels = torch.arange(batch, device=DEVICE) % 2
    images = torch.randint(256, (batch, 1, size, size)).float()
    return torch_rednet.REDNet(), [images], lambda y, _: functional.cross_entropy(y, labels)


def dra_paper(size, batch):
    """Half of the batch is carriers, and half secrets."""
    pictures = list(torch.randint(256, (2, batch // 2, 3, size, size)).float())

    def loss(outputs, inputs):
        return functional.mse_loss(outputs[1], inputs[1]).log()

    return torch_dra_paper.PaperSystem(), pictures, loss


TWINS = {"rednet": rednet, "dra_paper": dra_paper}


def step(name, way, mode, size, batch):
    """A function that runs one batch, and returns when the device has finished."""
    model, inputs, loss = TWINS[name](size, batch)
    model, inputs = model.train(mode == "train").to(DEVICE), [x.to(DEVICE) for x in inputs]
    half, torch.backends.cudnn.benchmark = way in ("bfloat16", "compiled"), True
    if mode == "infer":
        fold_batch_norm(model)
    model = model.to(memory_format=torch.channels_last)
    inputs = [x.contiguous(memory_format=torch.channels_last) for x in inputs]
    if half and mode == "infer":
        model, inputs = model.bfloat16(), [x.bfloat16() for x in inputs]
    forward = model
    if way.startswith("compiled"):
        forward = torch.compile(model, options={"freezing": mode == "infer"})
    optimizer = torch.optim.AdamW(model.parameters(), fused=True)

    def run():
        if mode == "infer":
            with torch.no_grad():
                forward(*inputs)
        else:
            optimizer.zero_grad()
            with torch.autocast(DEVICE, torch.bfloat16, enabled=half):
                value = loss(forward(*inputs), inputs)
            value.backward()
            optimizer.step()
        getattr(torch, DEVICE).synchronize()

    return run


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("name", choices=TWINS)
    parser.add_argument("way")
    parser.add_argument("modes", nargs="+")
    parser.add_argument("--size", type=int, default=256)
    parser.add_argument("--batch-size", type=int, default=8)
    options = parser.parse_args()
    for mode in options.modes:
        run = step(options.name, options.way, mode, options.size, options.batch_size)
        seconds = median_seconds(run, training=mode == "train")
        print(json.dumps({"mode": mode, "images_per_s": options.batch_size / seconds}))


if __name__ == "__main__":
    main()
