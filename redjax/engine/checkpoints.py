"""Orbax checkpoints of the whole training state."""

import contextlib
from pathlib import Path
from typing import Any, Self

from orbax.checkpoint import v1 as ocp

from redjax.engine.step import State


class Checkpoints:
    """Keeps the two latest. A save blocks, because the next step donates the state."""

    def __init__(self, folder: Path) -> None:
        self._folder = folder
        policy: Any = ocp.training.preservation_policies.LatestN(2)
        self._store = ocp.training.Checkpointer(
            folder, preservation_policy=policy, cleanup_tmp_directories=True
        )

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        with contextlib.suppress(ValueError):  # Closing repeats a failure that `save` has raised.
            self._store.close()

    def save(self, step: int, state: State) -> None:
        try:
            self._store.save(step, state, force=True)
        except ValueError as error:  # TensorStore's word for a full or read-only disk.
            raise OSError(f"cannot write a checkpoint in {self._folder}: {error}"[:400]) from error

    def restore(self, abstract: State) -> State | None:
        """The latest state, if there is one."""
        if (latest := self._store.latest) is None:
            return None
        try:
            return self._store.load(latest.step, abstract)
        except Exception as error:  # Each of Orbax's layers has its own exceptions.
            raise ValueError(
                f"the checkpoint {self._folder / str(latest.step)} is damaged: "
                "delete that folder to resume from the one before"
            ) from error
