"""A network of HiNet's shape (Jing et al. 2021), for timing: 66 GMAC each way at 256 px."""

import torch
from torch import nn
from torch.nn import functional

CHANNELS, GROWTH = 12, 32


class DenseBlock(nn.Module):
    def __init__(self):
        super().__init__()
        self.layers = nn.ModuleList(
            nn.Conv2d(CHANNELS + n * GROWTH, GROWTH, 3, padding=1) for n in range(4)
        )
        self.last = nn.Conv2d(CHANNELS + 4 * GROWTH, CHANNELS, 3, padding=1)

    def forward(self, x):
        for layer in self.layers:
            x = torch.cat([x, functional.leaky_relu_(layer(x))], 1)
        return self.last(x)


class Coupling(nn.Module):
    def __init__(self):
        super().__init__()
        self.add, self.scale, self.shift = DenseBlock(), DenseBlock(), DenseBlock()

    def forward(self, carrier, secret):
        carrier = carrier + self.add(secret)
        return carrier, secret * self.scale(carrier).sigmoid().exp() + self.shift(carrier)

    def inverse(self, carrier, rest):
        secret = (rest - self.shift(carrier)) / self.scale(carrier).sigmoid().exp()
        return carrier - self.add(secret), secret


class HiNet(nn.Module):
    """Hides and then reveals, on wavelet bands [N, 12, H/2, W/2]: it is spared the transform."""

    def __init__(self):
        super().__init__()
        self.blocks = nn.ModuleList(Coupling() for _ in range(16))

    def forward(self, carrier, secret):
        for block in self.blocks:
            carrier, secret = block(carrier, secret)
        rest = torch.zeros_like(secret)
        for block in reversed(self.blocks):
            carrier, rest = block.inverse(carrier, rest)
        return rest
