"""`dra_paper` in PyTorch, layer for layer, with the Flax module's names. Pixels are on 0..255.

The networks take the precision of their weights, or of autocast. The linear path stays in float32.
"""

import torch
from torch import nn
from torch.nn import functional

from benchmarks import hiding_linear_twin as linear
from benchmarks.hiding_linear_twin import enlarge, pack, pool, to_depth, to_space, unpack

WIDTH, PSNR = 32, 41.1
# NumPy makes the tables, once for each size.
tables = torch.compiler.disable(lambda size, device: linear.tables(tuple(size), device))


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


class Hiding(nn.Module):
    def __init__(self, w):
        super().__init__()
        inputs = {"s1": 36, "s2": w, "s3": w, "h1": 27, "h2": w, "h3": w}
        for name, count in (inputs | {"h4": 2 * w, "h5": 2 * w, "h6": 3 * w, "p1": 4 * w}).items():
            self.add_module(name, Conv(count, w))
        for n in range(4):
            self.add_module(f"quadrant{n}", Conv(w, w, 1, linear=True))
        self.dra, self.p2 = DRA(w), Conv(w, 27, linear=True)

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
            layers = {"r1": Conv(80, w), "r2": Conv(w, w), "r3": Conv(w, w), "r4": Conv(w, w, 4, 2)}
            for stage in "12":
                layers |= {f"d{stage}": Dense(w), f"c{stage}": Conv(w, w), f"a{stage}": DRA(w)}
            layers["x"] = Conv(2 * w, 4 * w)
            self.update({f"{name}_{n}": layer for name, layer in layers.items()})
        self.update({"f1": Conv(4 * w, w), "f2": Conv(5 * w, 4 * w), "d3": Dense(w)})
        self.update({"guide": Conv(16, w), "out": Conv(w, 30, linear=True)})

    def each(self, name, branches):
        return [self[f"{name}_{n}"](x) for n, x in enumerate(branches)]

    def forward(self, guide, *x):
        for name in ("r1", "r2", "r3", "r4", "d1"):
            x = self.each(name, x)
        c, a = self.each("c1", x), self.each("a1", x)
        x = self.each("d2", [shuffle(self[f"x_{n}"](a[n], c[n - 1])) for n in range(4)])
        merged = shuffle(self["f2"](self["f1"](*self.each("c2", x)), *self.each("a2", x)))
        return self["out"](self["d3"](0.25 * merged + self["guide"](guide)))


def dealt(levels):
    parts = [to_depth(level, 2).chunk(4, -1) for level in levels]
    return [torch.cat([enlarge(p[q], 2**n) for n, p in enumerate(parts)], -1) for q in range(4)]


def usual(values):
    first, second, rest = unpack(values)
    return [first[..., :3], second, rest]


class PaperSystem(nn.Module):
    """From carriers and secrets [N, 3, H, W], gives the containers and what is revealed."""

    def __init__(self, width=WIDTH):
        super().__init__()
        self.hiding, self.recovery = Hiding(width // 2), Recovery(width)

    def run(self, network, autocast, *inputs):
        weight = self.hiding.p2.weight
        with torch.autocast(weight.device.type, torch.bfloat16, enabled=autocast):
            output = network(*(x.to(weight.dtype).permute(0, 3, 1, 2) for x in inputs))
        return output.permute(0, 2, 3, 1).float()

    def adapt(self, values, content, autocast):
        size = (values.square().mean((1, 2, 3), keepdim=True) + 1e-6).sqrt()
        first, second, rest = usual((values / size).asinh())
        bands = torch.cat([to_depth(first, 2), second, enlarge(rest, 2)], -1)
        parts = dealt(usual((content / 2).asinh()))
        carrier = torch.cat([torch.cat(parts[:2], 2), torch.cat(parts[2:], 2)], 1)
        change = self.run(self.hiding, autocast, carrier, bands)
        parts = [part for half in change.chunk(2, 1) for part in half.chunk(2, 2)]
        levels = [
            to_space(torch.cat([pool(part[..., channels], 2**n) for part in parts], -1), 2)
            for n, channels in enumerate([slice(0, 3), slice(3, 12), slice(12, 27)])
        ]
        return values + 0.25 * size * pack([functional.pad(levels[0], (0, 6)), *levels[1:]])

    def correct(self, t, coefficients, error, trust, autocast):
        error = error + 0.3
        whitened = (coefficients / functional.pad(error[..., :192], (0, 3), value=256)).asinh() / 2
        x = linear.half_size(t, unpack(coefficients)).permute(0, 3, 1, 2)
        x = functional.pad(x, (1, 1, 1, 1), "replicate").permute(0, 2, 3, 1)
        up, down, left, right = x[:, :-2, 1:-1], x[:, 2:, 1:-1], x[:, 1:-1, :-2], x[:, 1:-1, 2:]
        slopes = up - down, left - right, up + down + left + right - 4 * x[:, 1:-1, 1:-1]
        errors, levels = unpack(error), unpack(functional.pad(whitened[..., :192], (0, 3)))
        scale = errors[0][..., ::3]
        planes = [levels[0][..., :3], linear.half_size(t, levels)]
        planes += [(slope / (8 * scale)).asinh() for slope in slopes]
        guide = torch.cat([*planes, scale[..., :1].log() / 2], -1)
        doubts = [e[..., :count].log() / 2 - 1 for e, count in zip(errors, (2, 2, 1), strict=True)]
        own = dealt([torch.cat(pair, -1) for pair in zip(usual(whitened), doubts, strict=True)])
        shared = to_depth(guide[..., :12], 2)
        output = self.run(
            self.recovery, autocast, guide, *(torch.cat([o, shared], -1) for o in own)
        )
        x, second = linear.split_level(t, output[..., 9:12])
        x, third = linear.split_level(t, x)
        change = pack([output[..., :9], second, torch.cat([third, x, 0 * x], -1)])
        logs = [pool(part, 2**n) for n, part in enumerate(output[..., 12:].chunk(3, -1))]
        logs = pack([torch.cat([level, level[..., 3:]], -1) for level in logs])
        gates = (5 * (functional.pad(logs, (0, 6)) / 2.5).tanh()).exp()
        return coefficients * gates / (1 - trust + trust * gates) + error * change

    def forward(self, carrier, secret):
        kind = carrier.device.type
        autocast, t = torch.is_autocast_enabled(kind), tables(carrier.shape[2:], carrier.device)
        with torch.autocast(kind, enabled=False):
            carrier, secret = (x.permute(0, 2, 3, 1).float() for x in (carrier, secret))
            blocks = to_depth(carrier, 8)
            samples, values = blocks.flatten(1, 2), linear.analyse(t, secret)
            content = samples @ t.basis.T
            overwritten = linear.gathered(t, content[..., : linear.SLOTS] * t.weight, values)
            values = self.adapt(values, overwritten, autocast)
            slots, factors = linear.amplify(t, values, content, PSNR)
            written = linear.write(t, samples, content, slots, factors)
            received = written @ t.basis.T
            weights = factors / linear.pilot_variance(t, received)
            received = received[..., : linear.SLOTS] + (slots - slots.detach())
            evidence, precision = (
                linear.gathered(t, weights * x, values) for x in (received, factors)
            )
            levels = unpack(self.correct(t, *linear.estimate(t, evidence, precision), autocast))
            revealed = linear.join_level(t, linear.half_size(t, levels), levels[0]) @ t.axes + 128
        return to_space(written.view_as(blocks), 8).permute(0, 3, 1, 2), revealed.permute(
            0, 3, 1, 2
        )
