"""Orbax checkpoints of the whole training state."""

from pathlib import Path
from typing import Any, Self

import tensorstore
from orbax.checkpoint import v1 as ocp

from redjax.engine.step import State


def _read_through(folder: Path) -> None:
    """Raise if a file is missing or cut short. Orbax would print a traceback for each array."""
    for manifest in folder.glob("*/manifest.ocdbt"):
        base = {"driver": "file", "path": f"{manifest.parent}/"}
        store = tensorstore.KvStore.open({"driver": "ocdbt", "base": base}).result()
        for key in store.list().result():
            store.read(key).result()


class Checkpoints:
    """Keeps the two latest. A save blocks, because the next step overwrites the state's arrays."""

    def __init__(self, folder: Path) -> None:
        self._folder = folder
        policy: Any = ocp.training.preservation_policies.LatestN(2)
        self._store = ocp.training.Checkpointer(
            folder, preservation_policy=policy, cleanup_tmp_directories=True
        )

    def __enter__(self) -> Self:
        return self

    def __exit__(self, failure: type[BaseException] | None, *_: object) -> None:
        # Closing would repeat a failure of `save`, or wait for hosts that are in another step.
        if failure is None:
            self._store.close()

    def save(self, step: int, state: State, batch_size: int) -> None:
        try:
            self._store.save(step, state._asdict(), force=True, metrics={"batch_size": batch_size})
        except ValueError as error:  # TensorStore's word for a full or read-only disk.
            raise OSError(f"cannot write a checkpoint in {self._folder}: {error}"[:400]) from error

    def batch_size(self, configured: int) -> int | None:
        """The batch size of the steps so far, or None if there is no checkpoint."""
        if (latest := self._store.latest) is None:
            return None
        recorded: Any = latest.metrics or {}
        return int(recorded.get("batch_size", configured))

    def restore(self, abstract: State) -> State | None:
        """The latest state, if there is one, with the shapes and shardings of `abstract`."""
        if (latest := self._store.latest) is None:
            return None
        folder = self._folder / str(latest.step)
        try:
            _read_through(folder)
            return State(**self._store.load(latest.step, abstract._asdict()))
        except Exception as error:  # Each of Orbax's layers has its own exceptions.
            raise ValueError(
                f"the checkpoint {folder} is damaged: "
                "delete that folder to resume from the one before"
            ) from error
