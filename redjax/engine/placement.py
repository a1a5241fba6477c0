"""Where a process stands in a cluster: its rank, its GPUs, and the coordinator's address."""

import ipaddress
import os
from collections.abc import Sequence
from typing import NamedTuple

from jax._src.clusters import OmpiCluster, SlurmCluster

from redjax.engine.config import ClusterConfig


class Placement(NamedTuple):
    """What a process needs to join the others.

    Attributes:
        host: The name or address of the host of rank 0.
        port: Where that process listens.
        gpus: The numbers of this process's GPUs, or None for all that it can see.
    """

    host: str
    port: str
    processes: int
    rank: int
    gpus: list[int] | None


def _processes_on_host() -> int:
    """How many processes Slurm or Open MPI has started on this host."""
    if OmpiCluster.is_env_present():
        return int(os.environ["OMPI_COMM_WORLD_LOCAL_SIZE"])
    return -(-SlurmCluster.get_process_count() // int(os.environ["SLURM_STEP_NUM_NODES"]))


def _share_of_gpus(local_rank: int, processes: int) -> list[int] | None:
    """A host's GPUs are dealt out among its processes, unless the launcher has done that."""
    visible = [name for name in os.environ.get("CUDA_VISIBLE_DEVICES", "").split(",") if name]
    if processes == 1 or len(visible) == 1 or "SLURM_GPUS_PER_TASK" in os.environ:
        return None
    each = max(len(visible) // processes, 1)
    return list(range(local_rank * each, (local_rank + 1) * each))


def placement(config: ClusterConfig) -> Placement:
    """From the `cluster.*` keys, and else from the variables that `srun` or `mpirun` has set."""
    address, processes, rank, gpus = config.coordinator, config.processes, config.rank, None
    launcher = next((kind for kind in (OmpiCluster, SlurmCluster) if kind.is_env_present()), None)
    if launcher:
        here, everywhere = _processes_on_host(), launcher.get_process_count()
        gpus = _share_of_gpus(launcher.get_local_process_id() or 0, here)
        processes = processes or everywhere
        rank = launcher.get_process_id() if rank is None else rank
        if address is None:
            host, _, port = launcher.get_coordinator_address(None, None).rpartition(":")
            address = f"{'127.0.0.1' if here == everywhere else host}:{port}"
    if address is None or processes is None or rank is None:
        raise ValueError(
            "cannot join a cluster: start the command with srun or mpirun, or set "
            "cluster.coordinator, cluster.processes and cluster.rank"
        )
    host, _, port = address.rpartition(":")
    return Placement(host.strip("[]"), port, processes, rank, gpus)


def coordinator_address(host: str, resolved: Sequence[str], own: Sequence[str]) -> str:
    """The one IP address on which the coordinator listens, and the others call it.

    Args:
        host: The coordinator's name or address.
        resolved: The addresses that this machine has for that name.
        own: The addresses of this machine's network interfaces.
    """

    def reachable(addresses: Sequence[str]) -> list[str]:
        parsed = sorted(map(ipaddress.ip_address, addresses), key=lambda ip: ip.version)
        found = [ip for ip in parsed if not (ip.is_loopback or ip.is_link_local)]
        return list(dict.fromkeys(str(ip) for ip in found if ip.version == found[0].version))

    if host in resolved or host == "localhost":
        return "127.0.0.1" if host == "localhost" else host
    if found := reachable(resolved):
        return found[0]
    # Debian maps a host's own name to 127.0.1.1, where no other host could call it.
    if len(found := reachable(own)) == 1:
        return found[0]
    raise ValueError(
        f"on this host {host} means {resolved[0]}, which other hosts cannot reach. Set "
        f"cluster.coordinator to ADDRESS:PORT, with one of {', '.join(['127.0.0.1', *found])}"
    )
