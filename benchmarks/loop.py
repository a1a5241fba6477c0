"""Times the training loop beside its bare step, which has no fresh batches, logs or progress.

python -m benchmarks.loop DATA/xray [PRESET...]
"""

import argparse
import dataclasses
import itertools
import tempfile
import time

import redjax

_LINES = 4


def compare(preset, folder, seconds):
    """The bare step's images a second, and the loop's between each two lines of its log."""
    import jax

    from redjax.api.presets import preset_settings, resolve
    from redjax.api.tasks import make_task
    from redjax.engine import loop
    from redjax.engine.journal import Journal
    from redjax.engine.run import Run
    from redjax.engine.step import Stepper

    config = resolve(preset_settings(preset) | {"data.path": folder, "val_images": 4})
    task, times = make_task(config), []
    stepper = Stepper(task, config)
    state, batch = stepper.initial_state(), stepper.batch(0)

    def bare(seconds):
        nonlocal state
        start, steps, previous = time.perf_counter(), 0, None
        while time.perf_counter() - start < seconds:
            state, metrics = stepper(state, batch)
            jax.block_until_ready(previous)
            previous, steps = metrics, steps + 1
        jax.block_until_ready(state)
        return steps / (time.perf_counter() - start)

    class TimedJournal(Journal):
        def record(self, *arguments):
            times.append(time.perf_counter())
            if len(times) > _LINES:
                raise TimeoutError
            return super().record(*arguments)

    bare(1e-3), bare(0.5)  # Compiling, and the heap's growth.
    before = bare(seconds / 2)
    every, loop.Journal = max(round(before * seconds / _LINES), 1), TimedJournal
    timed = dataclasses.replace(config, log_every=every, validate_every=config.steps)
    with tempfile.TemporaryDirectory() as out:
        try:
            loop.fit(task, timed, Run(out))
        except TimeoutError:
            before = (before + bare(seconds / 2)) / 2
    rates = [every / (end - start) for start, end in itertools.pairwise(times)]
    return before * config.batch_size, [rate * config.batch_size for rate in rates]


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder")
    parser.add_argument("presets", nargs="*", default=["rednet", "rednet_lite"])
    parser.add_argument("--seconds", type=float, default=4)
    options = parser.parse_args()
    redjax.tune_process(training=True)
    for preset in options.presets:
        bare, rates = compare(preset, options.folder, options.seconds)
        shares = ", ".join(f"{rate / bare:.0%}" for rate in rates)
        print(f"{preset}: the bare step takes {bare:.0f} images/s, and the loop {shares} of that")


if __name__ == "__main__":
    main()
