"""Fitting a batch to the devices: each takes the same number of whole pairs."""

from collections.abc import Sequence

import jax
import numpy as np
from jax.sharding import AxisType, Mesh


def _by_host(devices: Sequence[jax.Device] | None) -> list[list[jax.Device]]:
    devices = devices or jax.devices()
    hosts = sorted({device.process_index for device in devices})
    return [[device for device in devices if device.process_index == host] for host in hosts]


def fitted_batch_size(
    batch_size: int, least_share: int = 1, devices: Sequence[jax.Device] | None = None
) -> int:
    """The smallest batch, from `batch_size` up, that keeps every accelerator busy.

    A CPU counts once, however many of its cores are devices, so that what a run computes does not
    depend on the number of cores. Each device's pairs are a multiple of `least_share`.
    """
    hosts = _by_host(devices)
    each = 1 if hosts[0][0].platform == "cpu" else min(map(len, hosts))
    unit = 2 * least_share * each * len(hosts)
    return -(-batch_size // unit) * unit


def data_mesh(
    batch_size: int, least_share: int = 1, devices: Sequence[jax.Device] | None = None
) -> Mesh:
    """As many devices of each host as can share the batch evenly, along the axis `data`."""
    hosts = _by_host(devices)
    shares, rest = divmod(batch_size // (2 * least_share), len(hosts))
    if rest:
        raise ValueError(
            f"{len(hosts)} processes cannot share this run's batches of {batch_size} images: "
            f"resume it with a number of processes that divides {batch_size // (2 * least_share)}"
        )
    each = max(count for count in range(1, min(map(len, hosts)) + 1) if shares % count == 0)
    chosen = [device for host in hosts for device in host[:each]]
    return Mesh(np.array(chosen), ("data",), axis_types=(AxisType.Auto,))
