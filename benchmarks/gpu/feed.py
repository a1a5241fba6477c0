"""Times how fast the host feeds eight devices with images of 256 px, as training does.

    python -m benchmarks.gpu.feed DATA/xray DATA/colour

The devices are the CPU's, so a batch is drawn, cut and handed to them, but crosses no bus.
"""

import argparse
import itertools
import os
import time

import redjax

DEVICES, IMAGES_EACH = 8, 32


def rate(preset, folder, seconds):
    import jax

    from redjax.api.presets import preset_settings, resolve
    from redjax.api.tasks import make_task
    from redjax.engine.feed import feed
    from redjax.engine.step import Stepper

    own = {"data.path": folder, "crop": 256, "batch_size": DEVICES * IMAGES_EACH, "steps": 10**9}
    config = resolve(preset_settings(preset) | own)
    batches = feed(Stepper(make_task(config), config), config, 0)
    for _ in itertools.islice(batches, 20):  # The heap grows, and the cache's pages are mapped.
        pass
    start, steps = time.perf_counter(), 0
    while (spent := time.perf_counter() - start) < seconds:
        steps += len(jax.block_until_ready(next(batches))[0])
    return steps * config.batch_size / spent


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("grey", help="A folder for RED-Net.")
    parser.add_argument("colour", help="A folder for hiding.")
    parser.add_argument("--seconds", type=float, default=2)
    options = parser.parse_args()
    os.environ.update(JAX_PLATFORMS="cpu", JAX_NUM_CPU_DEVICES=str(DEVICES))
    redjax.tune_process(training=True)
    for preset, folder in ("rednet_paper", options.grey), ("dra_paper", options.colour):
        print(f"{preset}: {rate(preset, folder, options.seconds):,.0f} images/s", flush=True)


if __name__ == "__main__":
    main()
