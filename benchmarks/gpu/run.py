"""Runs the GPU tests, then times each network beside its PyTorch twin, all within eight minutes.

    python -m benchmarks.gpu.run [--rehearse]

It prints each result as it comes, and ends whatever is still running when the time is up. It
needs JAX and PyTorch for CUDA, in a checkout or in the bundle that `make gpu-bundle` packs.
"""

import argparse
import contextlib
import itertools
import json
import os
import signal
import subprocess
import sys
import tempfile
import threading
import time
from pathlib import Path

ROOT = Path(__file__).parents[2]
NETWORKS, MODES = ("rednet", "dra_paper"), ("train", "infer")
SIDES = {"redjax": "redjax", "compiled": "PyTorch, compiled", "bfloat16": "PyTorch, eager"}
# Of the time, for the tests. PyTorch compiles meanwhile, on other cores and into its disk cache.
_FIRST_SHARE = 0.45
_DEVICES = (
    "import jax, torch; print(jax.__version__, jax.devices()[0].device_kind, torch.__version__);"
    "raise SystemExit(jax.default_backend() != 'gpu' or not torch.cuda.is_available())"
)


def environment(scratch, rehearsing):
    paths = [ROOT, ROOT / "site", *filter(None, [os.environ.get("PYTHONPATH")])]
    return {"REDJAX_TEST_DATA": str(ROOT / "data"), **os.environ} | {
        "PYTHONPATH": os.pathsep.join(map(str, paths)),
        "PYTHONUNBUFFERED": "1",
        "JAX_PLATFORMS": "cpu" if rehearsing else "cuda,cpu",
        "JAX_NUM_CPU_DEVICES": "2" if rehearsing else "1",
        "XLA_PYTHON_CLIENT_PREALLOCATE": "false",
        "REDJAX_CACHE": scratch,
        # Kernels that were tuned while the tests shared the GPU must be tuned again.
        "TORCHINDUCTOR_AUTOTUNE_LOCAL_CACHE": "0",
        "TORCHINDUCTOR_CACHE_DIR": f"{scratch}/inductor",
    }


@contextlib.contextmanager
def python(arguments, variables, deadline, stdout=None):
    """A process that is ended, with its children, at the deadline. Leaving waits for it."""
    command = [sys.executable, *map(str, arguments)]
    options = {"cwd": ROOT, "env": variables, "stdout": stdout, "text": True, "process_group": 0}
    with subprocess.Popen(command, **options) as process:

        def end():
            with contextlib.suppress(ProcessLookupError):
                os.killpg(process.pid, signal.SIGKILL)

        timer = threading.Timer(deadline - time.monotonic(), end)
        timer.start()
        try:
            yield process
            process.wait()
        finally:
            timer.cancel()
            end()


def outcome(what, process):
    if process.returncode:
        timed_out = process.returncode == -signal.SIGKILL
        print(f"{what}: {'out of time' if timed_out else 'FAILED'}", flush=True)
    return process.returncode == 0


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rehearse", action="store_true", help="On a CPU, with tiny batches.")
    parser.add_argument("--minutes", type=float, default=7.9)
    parser.add_argument("--sides", nargs="+", choices=SIDES, default=list(SIDES))
    options, start = parser.parse_args(), time.monotonic()
    halfway, end = (start + 60 * options.minutes * share for share in (_FIRST_SHARE, 1))
    size, batch, seconds = (32, 2, 0) if options.rehearse else (256, 32, 2)

    def timing(name, side, modes, seconds):
        shape = f"--size={size}", f"--batch-size={batch}", f"--seconds={seconds}"
        return "-m", "benchmarks.gpu.side", name, side, *modes, *shape

    with tempfile.TemporaryDirectory() as scratch:
        variables = environment(scratch, options.rehearse)
        with python(["-c", _DEVICES], variables, halfway) as probe:
            pass
        if probe.returncode and not options.rehearse:
            sys.exit("JAX and PyTorch must both see a GPU. On a CPU, add --rehearse")
        with contextlib.ExitStack() as compiling:
            for name, mode in itertools.product(NETWORKS * ("compiled" in options.sides), MODES):
                command = timing(name, "compiled", [mode], 0)
                compiling.enter_context(python(command, variables, halfway, subprocess.DEVNULL))
            pytest = "-m", "pytest", "-v", "--noconftest", "--tb=short", "-Wdefault"
            with python([*pytest, "tests/test_gpu.py"], variables, halfway) as tests:
                pass
        passed, ours = [outcome("the tests", tests)], {}
        print(f"In bfloat16, with batches of {batch} images of {size} px:", flush=True)
        for name, side in itertools.product(NETWORKS, options.sides):
            command = timing(name, side, MODES, seconds)
            with python(command, variables, end, subprocess.PIPE) as process:
                for record in map(json.loads, process.stdout):
                    key, rate = (name, record["mode"]), record["images_per_s"]
                    line = f"{name:10}{record['mode']:6}{SIDES[side]:18}{rate:10.1f} images/s"
                    if side == "redjax":
                        ours[key] = rate
                    elif key in ours:
                        line += f", redjax is {ours[key] / rate:.2f}x"
                    print(line, flush=True)
            passed.append(outcome(f"{name}, {SIDES[side]}", process))
    print(f"{sum(passed)} of {len(passed)} parts passed, in {time.monotonic() - start:.0f} s")
    sys.exit(not all(passed))


if __name__ == "__main__":
    main()
