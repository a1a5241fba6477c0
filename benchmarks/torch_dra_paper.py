"""`dra_paper` in PyTorch, layer for layer, with the Flax module's names. Pixels are on 0..255."""

import itertools

import numpy as np
import torch
from torch import nn
from torch.nn import functional

WIDTH = 32


class Conv(nn.Conv2d):
    def __init__(self, inputs, outputs, size=3, stride=1, linear=False):
        super().__init__(inputs, outputs, size, stride, (size - 1) // 2)
        self.linear = linear

    def forward(self, *inputs):
        x = super().forward(torch.cat(inputs, 1) if len(inputs) > 1 else inputs[0])
        return x if self.linear else functional.leaky_relu_(x, 0.2)


class DRA(nn.Module):
    def __init__(self, width):
        super().__init__()
        self.project = Conv(width, width, 1, linear=True)

    def forward(self, x):
        h, w = x.shape[2:]
        down, across = torch.fft.fftfreq(h, device=x.device), torch.fft.rfftfreq(w, device=x.device)
        spectrum = torch.fft.rfft2(x.mean(1, keepdim=True).float())
        detail = torch.fft.irfft2(spectrum * (down[:, None].hypot(across) >= 1 / 16), (h, w)).abs()
        low, high = detail.amin((2, 3), keepdim=True), detail.amax((2, 3), keepdim=True)
        return self.project(x) * ((detail - low) / (high - low + 1e-6)).to(x.dtype)


class Dense(nn.Module):
    def __init__(self, width):
        super().__init__()
        for n in range(4):
            self.add_module(f"layer{n + 1}", Conv(width + n * width // 2, width // 2))
        self.fuse = Conv(3 * width, width, 1, linear=True)

    def forward(self, x):
        seen = [x]
        for n in range(1, 5):
            seen.append(getattr(self, f"layer{n}")(*seen))
        return x + self.fuse(*seen)


def shuffle(x):
    """Pixel shuffle, with the channels in Flax's order."""
    n, c, h, w = x.shape
    x = x.permute(0, 2, 3, 1).reshape(n, h, w, 2, 2, c // 4).transpose(2, 3)
    return x.reshape(n, 2 * h, 2 * w, c // 4).permute(0, 3, 1, 2)


def aligned_planes(x):
    a, b, c, d = (x[..., i::2, j::2] for i, j in np.ndindex(2, 2))
    details = [(a + b - c - d) / 4, (a - b + c - d) / 4, (a - b - c + d) / 4]
    first = functional.avg_pool2d(x, 2)
    coarse = [
        functional.interpolate(functional.avg_pool2d(first, 2**level), scale_factor=2**level)
        for level in range(min(first.shape[2].bit_length(), 8))
    ]
    return torch.cat([*details, *(u - v for u, v in itertools.pairwise(coarse)), coarse[-1]], 1)


class Hiding(nn.Module):
    def __init__(self, w, bands):
        super().__init__()
        inputs = {"s1": bands, "s2": w, "s3": w, "h1": 3, "h2": w, "h3": w}
        for name, count in (inputs | {"h4": 2 * w, "h5": 2 * w, "h6": 3 * w, "p1": 4 * w}).items():
            self.add_module(name, Conv(count, w))
        for n in range(4):
            self.add_module(f"quadrant{n}", Conv(w, w, 1, linear=True))
        self.dra, self.p2 = DRA(w), Conv(w, 3, linear=True)

    def forward(self, carrier, bands):
        s = self.s3(self.s2(self.s1(bands)))
        parts = [getattr(self, f"quadrant{n}")(s) for n in range(4)]
        s = torch.cat([torch.cat(parts[:2], 3), torch.cat(parts[2:], 3)], 2)
        h1 = self.h1(carrier)
        h2 = self.h2(h1)
        h3 = self.h3(h2)
        p1 = self.p1(self.h6(self.h5(self.h4(h3, s), h1), h1, h2), h1, h2, h3)
        return self.p2(p1 + self.dra(p1))


class Recovery(nn.ModuleDict):
    def __init__(self, w):
        super().__init__()
        for n in range(4):
            layers = {"r1": Conv(3, w), "r2": Conv(w, w), "r3": Conv(w, w), "r4": Conv(w, w, 4, 2)}
            for stage in "12":
                layers |= {f"d{stage}": Dense(w), f"c{stage}": Conv(w, w), f"a{stage}": DRA(w)}
            layers["x"] = Conv(2 * w, 4 * w)
            self.update({f"{name}_{n}": layer for name, layer in layers.items()})
        self.update({"f1": Conv(4 * w, w), "f2": Conv(5 * w, 4 * w), "d3": Dense(w)})
        self["out"] = Conv(w, 3, linear=True)

    def each(self, name, branches):
        return [self[f"{name}_{n}"](x) for n, x in enumerate(branches)]

    def forward(self, container):
        x = [part for half in container.chunk(2, 2) for part in half.chunk(2, 3)]
        for name in ("r1", "r2", "r3", "r4", "d1"):
            x = self.each(name, x)
        c, a = self.each("c1", x), self.each("a1", x)
        x = self.each("d2", [shuffle(self[f"x_{n}"](a[n], c[n - 1])) for n in range(4)])
        merged = shuffle(self["f2"](self["f1"](*self.each("c2", x)), *self.each("a2", x)))
        return self["out"](self["d3"](merged))


class PaperSystem(nn.Module):
    """Gives the container, and what is revealed from it."""

    def __init__(self, width=WIDTH, bands=33):
        super().__init__()
        self.hiding, self.recovery = Hiding(width, bands), Recovery(width)

    def forward(self, carrier, secret):
        change = self.hiding(carrier / 255 - 0.5, aligned_planes(secret / 255 - 0.5))
        container = (carrier + 255 * change).clamp(0, 255)
        container = container + (container.round() - container).detach()
        return container, 255 * (self.recovery(container / 255 - 0.5) + 0.5)
