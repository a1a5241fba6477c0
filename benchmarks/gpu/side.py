"""Times one network on one side, on one device, and prints a JSON line for each mode.

Both sides are timed alike: the batch is already on the device, each call ends when the device has
finished, and the median call counts. redjax's training step also draws the stego images.
"""

import argparse
import json

import redjax
from redjax.bench.measure import median_seconds

# Enough for cuDNN's search, and for the allocators to settle.
_WARM_CALLS = 3


def redjax_call(name, mode, size, batch, precision):
    import jax

    from redjax.api.tasks import make_task
    from redjax.bench.cases import sample_config
    from redjax.bench.workloads import KINDS, random_variables
    from redjax.engine.mesh import data_mesh
    from redjax.engine.step import Stepper

    settings = {"batch_size": batch, "crop": size, "precision": precision}
    settings |= {"attacks": "clean"} if name == "dra_paper" else {}  # The twin has none.
    config = sample_config(name, settings)
    variables = random_variables(KINDS[config.task].variable_shapes(config))
    if mode == "infer":
        shapes = {"detect": [(batch, size, size, 1)], "hiding": [(batch // 2, size, size, 3)] * 2}
        images = [jax.random.uniform(jax.random.key(0), s, maxval=255) for s in shapes[config.task]]
        apply, variables = jax.jit(config.model.build(precision).apply), jax.device_put(variables)
        return lambda: apply(variables, *images)
    stepper = Stepper(make_task(config), config, data_mesh(batch, devices=jax.devices()[:1]))
    state, resident = stepper.initial_state(variables), stepper.batch(0)

    def step():
        nonlocal state
        state, metrics = stepper(state, resident)
        return metrics

    return step


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("name", choices=["rednet", "dra_paper"])
    parser.add_argument("side", help="redjax, or one of torch_side's ways.")
    parser.add_argument("modes", nargs="+", choices=["train", "infer"])
    parser.add_argument("--size", type=int, required=True)
    parser.add_argument("--batch-size", type=int, required=True)
    parser.add_argument("--seconds", type=float, required=True)
    parser.add_argument("--precision", default="bfloat16", help="redjax's.")
    options = parser.parse_args()
    redjax.tune_process(compile_cache=False)  # Both sides get the tuned allocator.
    for mode in options.modes:
        shape = options.size, options.batch_size
        if options.side == "redjax":
            call = redjax_call(options.name, mode, *shape, options.precision)
        else:
            from benchmarks import torch_side

            call = torch_side.step(options.name, options.side, mode, *shape)
        median_seconds(call, 0, least=_WARM_CALLS)
        rate = options.batch_size / median_seconds(call, options.seconds)
        print(json.dumps({"mode": mode, "images_per_s": rate}), flush=True)


if __name__ == "__main__":
    main()
