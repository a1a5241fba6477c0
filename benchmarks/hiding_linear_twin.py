"""The fixed part of `dra_paper` in PyTorch, for an undamaged container.

Arrays are float32 [N, H, W, C], which is channels-last memory. The tables are redjax's own.
"""

import functools
from types import SimpleNamespace

import numpy as np
import torch
from torch.nn import functional

from redjax.hiding.format import blocks, header
from redjax.hiding.format.profiles import FINE
from redjax.hiding.networks import linear_path
from redjax.hiding.networks.guided import GuidedSystem
from redjax.hiding.system import training_layout

SLOTS = len(FINE.slots)


@functools.cache
def tables(size, device):
    layout, chips = training_layout(GuidedSystem.lay_out, FINE, size)
    kind = linear_path.KIND
    colour = linear_path.COLOUR[kind]
    arrays = {
        "axes": blocks.AXES,
        "basis": FINE.basis,
        "haar": np.kron([[1, 1], [1, -1]], [[1, 1], [1, -1]])[:, [0, 2, 1, 3]] / 2,
        "size": linear_path.SIZE,
        "same_kind": kind[:, None] == kind,
        "same_colour": (colour[:, None] == colour) & (kind[:, None] < 27),
        "coarse_sizes": linear_path.coarse_sizes(size[0] // 16, size[1] // 16),
        "weight": layout.weight / 2,
        "chips": chips,
        "in_use": np.arange(SLOTS) < SLOTS - FINE.step * np.arange(8)[:, None],
    }
    return SimpleNamespace(
        source=torch.tensor(layout.source.ravel(), dtype=torch.long, device=device),
        chip_count=header.chip_count(FINE, len(chips)),
        **{k: torch.tensor(np.array(v, np.float32), device=device) for k, v in arrays.items()},
    )


def to_depth(x, f):
    n, h, w, c = x.shape
    return x.reshape(n, h // f, f, w // f, f * c).transpose(2, 3).reshape(n, h // f, w // f, -1)


def to_space(x, f):
    n, h, w, _ = x.shape
    return x.reshape(n, h, w, f, -1).transpose(2, 3).reshape(n, f * h, f * w, -1)


def enlarge(x, f):
    return x if f == 1 else x.repeat_interleave(f, 1).repeat_interleave(f, 2)


def pool(x, f):
    planes = x.permute(0, 3, 1, 2)
    return x if f == 1 else functional.avg_pool2d(planes, f, ceil_mode=True).permute(0, 2, 3, 1)


def unpack(x):
    return [to_space(x[..., :144], 4), to_space(x[..., 144:180], 2), x[..., 180:]]


def pack(levels):
    return torch.cat([to_depth(levels[0], 4), to_depth(levels[1], 2), levels[2]], -1)


def split_level(t, x):
    bands = to_depth(x, 2).unflatten(-1, (4, 3)).mT @ t.haar
    return bands[..., 0], bands[..., 1:].flatten(-2)


def join_level(t, low, details):
    bands = torch.cat([low[..., None], details.unflatten(-1, (3, 3))], -1)
    return to_space((bands @ t.haar.T).mT.flatten(-2), 2)


def half_size(t, levels):
    means = levels[2][..., 9:12] + levels[2][..., 12:]
    return join_level(t, join_level(t, means, levels[2][..., :9]), levels[1])


def gain(size):
    return 0.25 * size**-0.4


def coarse_levels(t, areas):
    rows, columns = areas.shape[1:3]
    means = [enlarge(pool(areas, 2**n), 2**n)[:, :rows, :columns] for n in range(5)]
    return zip(
        [means[n] - means[n + 1] for n in range(4)] + means[-1:], t.coarse_sizes, strict=True
    )


def analyse(t, secret):
    x, first = split_level(t, (secret - 128) @ t.axes.T)
    x, second = split_level(t, x)
    x, third = split_level(t, x)
    areas = pool(x, 2)
    fine = pack([first, second, torch.cat([third, x - enlarge(areas, 2)], -1)])
    coarse = sum(part * gain(size) for part, size in coarse_levels(t, areas))
    return torch.cat([fine * gain(t.size[..., :192]), enlarge(coarse, 2)], -1)


def gathered(t, slots, like):
    sums = slots.new_zeros(len(slots), like[0].numel())
    return sums.index_add(1, t.source, slots.flatten(1)).view(like.shape)


def amplify(t, values, content, psnr):
    """The slots' values, and the factors that took the secret's values to them."""
    error, samples = 255**2 / 10 ** (psnr / 10), 192 * content.shape[1]
    squares, total = content**2, error * samples
    fixed = samples / 12 + t.chip_count * (squares[..., SLOTS:].mean((1, 2)) + FINE.amplitude**2)
    left = total - fixed[:, None] - (squares[..., :SLOTS] * (t.weight != 0)).sum(1) @ t.in_use.T
    dropped = (left[:, :-1] < 0.45 * total).sum(1)
    energy = left.gather(1, dropped[:, None])[:, 0].clamp(min=0.45 * total)
    weights = t.weight * t.in_use[dropped][:, None]
    slots = values.flatten(1)[:, t.source].view_as(weights) * weights
    strongest = 130 * error**0.5 / slots.abs().amax((1, 2))
    code = 16 * (torch.minimum((energy / slots.square().sum((1, 2))).sqrt(), strongest).log2() + 3)
    code = code.clamp(0, 127)
    factor = 2 ** ((code + (code.round() - code).detach())[:, None, None] / 16 - 3)
    return slots * factor, weights * factor


@torch.no_grad()
def write(t, samples, content, slots, factors):
    """The blocks in 1..254 that are nearest to `samples` and hold the slots and the header."""
    chips = t.chips.expand(len(slots), -1, -1)
    wanted = torch.cat([slots, FINE.amplitude * chips], 2)
    used = torch.cat([factors, chips], 2) != 0
    change = previous = used * (wanted - content)
    for round_ in range(14):
        ahead = change + round_ / (round_ + 3) * (change - previous)
        attempt = (samples + ahead @ t.basis).clamp(1, 254)
        change, previous = ahead + used * (wanted - attempt @ t.basis.T), change
    return (samples + change @ t.basis).clamp(1, 254).round()


def pilot_variance(t, received):
    values, used = received[..., SLOTS:] * t.chips, t.chips != 0
    level = values.sum((1, 2), keepdim=True) / t.chip_count
    return (used * (values - level) ** 2).sum((1, 2), keepdim=True) / t.chip_count + 0.01


def estimate(t, evidence, precision):
    """The Wiener estimate of the coefficients, its error, and its gain."""
    amplitude = t.size * gain(t.size)
    noise = 1 / (precision * amplitude**2 + 1e-4)
    units = evidence * amplitude * noise
    with torch.no_grad():
        weights = 1 / (1 + noise) ** 2
        sums = torch.stack([(weights * (units**2 - noise)).mean((1, 2)), weights.mean((1, 2))])
        (excess, weight), colour = sums @ t.same_kind, sums @ t.same_colour
        variance = (excess + 1e-3 * colour[0] / (colour[1] + 1e-6)) / (weight + 1e-3)
        variance = variance.clamp(min=1e-4)[:, None, None]
    trust = variance / (variance + noise)
    coefficients, error = units * trust * t.size, (trust * noise).sqrt() * t.size
    level_4, doubt = coefficients[..., 189:192], error[..., 189:192] ** 2
    level_4 = level_4 - doubt * enlarge(pool(level_4, 2) / pool(doubt, 2), 2)
    joint = pool(precision[..., 192:], 2)
    coarse_noise = 1 / joint.mean((1, 2), keepdim=True)
    areas = sum(
        part / gain(size) / (1 + coarse_noise / (size * gain(size)) ** 2)
        for part, size in coarse_levels(t, pool(evidence[..., 192:], 2) / joint)
    )
    return torch.cat([coefficients[..., :189], level_4, enlarge(areas, 2)], -1), error, trust
