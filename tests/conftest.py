import logging
import os
import shutil
import tempfile
from pathlib import Path

# Before JAX is imported. Subprocesses inherit these.
_SCRATCH = tempfile.TemporaryDirectory()
os.environ.update(REDJAX_CACHE=_SCRATCH.name, JAX_NUM_CPU_DEVICES="1")
os.environ.setdefault("JAX_PLATFORMS", "cpu")
os.environ.setdefault("JAX_NUMPY_RANK_PROMOTION", "raise")
os.environ.pop("REDJAX_KEY", None)
# Compiled kernels are named by their source, so they can be kept from one test run to the next.
_KERNELS, _KEPT = (
    Path(_SCRATCH.name, "kernels"),
    Path(__file__).parents[1] / ".pytest_cache/kernels",
)
_KEPT.mkdir(0o700, parents=True, exist_ok=True)
shutil.copytree(_KEPT, _KERNELS)

import hypothesis  # noqa: E402
import numpy as np  # noqa: E402
import PIL.Image  # noqa: E402
import pytest  # noqa: E402

import redjax  # noqa: E402

redjax.tune_process()

from redjax.cli import main  # noqa: E402
from redjax.data import samples  # noqa: E402
from tests.files import forget_plugins  # noqa: E402

hypothesis.settings.register_profile(
    "quick", max_examples=20, deadline=None, derandomize=True, database=None
)
hypothesis.settings.load_profile("quick")


def pytest_sessionfinish():
    shutil.copytree(_KERNELS, _KEPT, dirs_exist_ok=True)


@pytest.fixture(scope="session")
def camera():
    """A real grey picture, uint8 [512, 512]."""
    return samples.picture("camera.png")[..., 0]


@pytest.fixture(scope="session")
def tiles():
    """Forty different smooth grey pictures of 64 px."""
    moon = samples.picture("moon.png")[..., 0]
    soft = np.array(PIL.Image.fromarray(moon).resize((448, 448), PIL.Image.BILINEAR))
    return list(soft.reshape(7, 64, 7, 64).swapaxes(1, 2).reshape(-1, 64, 64)[:40])


@pytest.fixture(scope="session")
def covers(tmp_path_factory, tiles):
    """A folder of twenty patients with two images each. Tests leave it unchanged."""
    folder = tmp_path_factory.mktemp("covers")
    for number, tile in enumerate(tiles):
        PIL.Image.fromarray(tile).save(folder / f"{number // 2:08}_{number % 2:03}.png")
    return folder


@pytest.fixture
def cli(capsys):
    """Runs a command in this process, and gives its status, output and messages."""

    def run(*arguments):
        capsys.readouterr()
        with pytest.raises(SystemExit) as stopped:
            main([str(argument) for argument in arguments])
        return stopped.value.code or 0, *capsys.readouterr()

    return run


@pytest.fixture(autouse=True)
def _messages_reach_caplog():
    """A command takes over the logger; give it back."""
    logger = logging.getLogger("redjax")
    logger.handlers, logger.propagate = [], True
    logger.setLevel(logging.INFO)


@pytest.fixture(autouse=True)
def _no_plugin_remains():
    yield
    forget_plugins()
