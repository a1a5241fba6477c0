"""Times how soon rednet_lite, and the PyTorch RED-Net on the paper's recipe, reach a low error.

    python -m benchmarks.learning FOLDER

Both start from scratch against S-UNIWARD at 0.4 bpp, and are judged on the validation images.
redjax's time is its whole command's, from empty caches. The twin is given ten times as long, of
which only its training steps count, and runs in bfloat16 with the tuned allocator.
"""

import argparse
import tempfile
import time
from pathlib import Path

import numpy as np
import torch

import redjax
from benchmarks.timing import python
from benchmarks.torch_rednet import REDNet
from redjax.data.config import DataConfig
from redjax.data.dataset import Dataset, shuffled
from redjax.detect.metrics import errors

PAIRS = 8
SHORT_RUN = "steps=400", "validate_every=400", "refit=false", "calibrate=false"


def time_lite(folder):
    with tempfile.TemporaryDirectory() as scratch:
        run, start = Path(scratch, "run"), time.perf_counter()
        command = "train", "rednet_lite", f"data.path={folder}", f"out={run}", *SHORT_RUN
        python("-m", "redjax", *command, environment={"REDJAX_CACHE": scratch})
        seconds = time.perf_counter() - start
        # The checkpoint and plots follow the validation, and are not part of learning.
        seconds -= time.time() - (run / "metrics.jsonl").stat().st_mtime
        return seconds, redjax.load(run).description["validation"]["p_e"]


def pairs(dataset, items, seed):
    covers = np.array([dataset.cache.plane(item.first).values for item in items])
    images = np.stack([covers, redjax.embed(covers, "suniward", 0.4, seed)], 1)
    images = torch.from_numpy(images).float().flatten(0, 1)[:, None]
    return images.contiguous(memory_format=torch.channels_last)


def train_twin(folder, budget):
    dataset = Dataset(DataConfig(str(folder)))
    training, validation = dataset.to_train(256)
    model = REDNet().to(memory_format=torch.channels_last)
    optimizer, labels = torch.optim.Adamax(model.parameters(), 1e-3), torch.arange(2 * PAIRS) % 2
    steps, seconds = 0, 0.0
    while seconds < budget:
        images = pairs(
            dataset, [training[n] for n in shuffled(0, steps, PAIRS, len(training))], steps
        )
        start = time.perf_counter()
        optimizer.zero_grad()
        with torch.autocast("cpu"):
            loss = torch.nn.functional.cross_entropy(model(images), labels)
        loss.backward()
        optimizer.step()
        steps, seconds = steps + 1, seconds + time.perf_counter() - start
    model.eval()
    with torch.no_grad():
        logits = torch.cat([model(batch) for batch in pairs(dataset, validation, 0).split(8)])
    scores = (logits[:, 1] - logits[:, 0]).reshape(-1, 2).numpy()
    return steps, errors(scores[:, 0], scores[:, 1:])["p_e"]


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    folder = parser.parse_args().folder.resolve()
    redjax.tune_process()
    seconds, error = time_lite(folder)
    print(f"rednet_lite: P_E {error:.4f} after {seconds:.0f} s", flush=True)
    steps, error = train_twin(folder, 10 * seconds)
    print(f"PyTorch RED-Net: P_E {error:.4f} after {10 * seconds:.0f} s ({steps} steps)")


if __name__ == "__main__":
    main()
