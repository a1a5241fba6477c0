"""RED-Net in PyTorch, layer for layer, with the Flax module's names."""

import numpy as np
import torch
from torch import nn
from torch.nn import functional


class ConvNorm(nn.Sequential):
    def __init__(self, inputs, outputs, size=3, stride=1):
        super().__init__(
            nn.Conv2d(inputs, outputs, size, stride, size // 2), nn.BatchNorm2d(outputs)
        )


class Pair(nn.Module):
    def __init__(self, inputs, outputs):
        super().__init__()
        self.first, self.second = ConvNorm(inputs, outputs), ConvNorm(outputs, outputs)

    def forward(self, x):
        return self.second(self.first(x).relu_())


class SIDM(nn.Module):
    def __init__(self, channels):
        super().__init__()
        self.squeeze = nn.Linear(channels, channels // 16)
        self.excite = nn.Linear(channels // 16, channels)

    def forward(self, x):
        return x * self.excite(self.squeeze(x.mean((2, 3))).relu()).sigmoid()[:, :, None, None]


class Compression(nn.Module):
    def __init__(self, inputs, outputs):
        super().__init__()
        self.main, self.sidm = Pair(inputs, outputs), SIDM(outputs)
        self.shortcut = ConvNorm(inputs, outputs, size=1, stride=2)

    def forward(self, x):
        return self.sidm(functional.avg_pool2d(self.main(x), 3, 2, 1)) + self.shortcut(x)


class REDNet(nn.Module):
    def __init__(self):
        super().__init__()
        self.enhance1, self.enhance2 = ConvNorm(1, 64), ConvNorm(64, 16)
        for block in range(1, 6):
            self.add_module(f"extract{block}", Pair(16, 16))
        for block, widths in enumerate([(16, 16), (16, 64), (64, 128), (128, 256)], 1):
            self.add_module(f"compress{block}", Compression(*widths))
        self.summarise, self.classify = Pair(256, 512), nn.Linear(512, 2)

    def forward(self, images):
        # The Haar detail bands, synthesised, are the image less its 2x2 block means.
        means = functional.avg_pool2d(images, 2, ceil_mode=True)
        means = functional.interpolate(means, scale_factor=2)[
            ..., : images.shape[2], : images.shape[3]
        ]
        x = functional.instance_norm(2 * images - means)
        x = self.enhance2(self.enhance1(x).relu_()).relu_()
        for block in range(1, 6):
            x = x + getattr(self, f"extract{block}")(x)
        for block in range(1, 5):
            x = getattr(self, f"compress{block}")(x)
        return self.classify(self.summarise(x).mean((2, 3)))


def state_from_flax(flat):
    """Flax values under dotted names, without their collection, as entries of a state dict."""
    in_conv_norm = {
        "kernel": "0.weight",
        "bias": "0.bias",
        "scale": "1.weight",
        "offset": "1.bias",
        "mean": "1.running_mean",
        "variance": "1.running_var",
    }
    state = {}
    for name, value in flat.items():
        layer, leaf = name.rsplit(".", 1)
        value = np.array(value)
        value = value.transpose(3, 2, 0, 1) if value.ndim == 4 else value.T
        own = in_conv_norm[leaf] if f"{layer}.scale" in flat else leaf.replace("kernel", "weight")
        state[f"{layer}.{own}"] = torch.from_numpy(value.copy())
    return state
