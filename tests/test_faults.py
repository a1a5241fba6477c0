"""Crashes, signals, full disks and closed pipes; and files that users should not have had."""

import json
import os
import resource
import signal
import subprocess
import sys
import time

import chex
import numpy as np
import png
import pytest

import redjax
from redjax.engine.loop import fit
from redjax.engine.run import Run
from redjax.io.model_file import read_model, write_model
from tests.files import ROOT, TINY, dicom, save, save_dicom, words
from tests.line import CONFIG, Line


def outcome(folder):
    run = Run(folder)
    return read_model(run.model), [record | {"seconds": 0} for record in run.history()]


@pytest.fixture(scope="module")
def uninterrupted(tmp_path_factory):
    folder = tmp_path_factory.mktemp("whole")
    fit(Line(), CONFIG, Run(folder))
    return outcome(folder)


def interrupt(folder, number, ready, delay=0.0):
    """Train in a process of its own, and send it a signal `delay` seconds after it is `ready`."""
    with subprocess.Popen([sys.executable, "-m", "tests.line", folder], cwd=ROOT) as process:
        while not ready() and process.poll() is None:
            time.sleep(0.0005)
        time.sleep(delay)
        process.send_signal(number)
    assert process.returncode != 0


def test_kills_at_random_moments_and_in_mid_checkpoint_change_nothing(tmp_path, uninterrupted):
    def saved():
        return max(
            (int(p.name) for p in tmp_path.glob("checkpoints/*") if p.name.isdigit()), default=0
        )

    def saving():
        return saved() and any(tmp_path.glob("checkpoints/*tmp*"))

    interrupt(tmp_path, signal.SIGKILL, saving)
    for delay in np.random.default_rng(0).uniform(0, 0.05, 2):
        interrupt(tmp_path, signal.SIGKILL, lambda last=saved(): saved() > last, delay)  # noqa: B008
    before = saved()
    interrupt(tmp_path, signal.SIGTERM, lambda: saved() > before)
    assert saved() == Run(tmp_path).history()[-1]["step"] < CONFIG.steps
    fit(Line(), CONFIG, Run(tmp_path))
    chex.assert_trees_all_equal(outcome(tmp_path)[0][0], uninterrupted[0][0])
    assert outcome(tmp_path)[1] == uninterrupted[1]


@pytest.fixture
def full_disk():
    """Calling it makes every write beyond so many bytes of a file fail; None undoes that."""
    limits = resource.getrlimit(resource.RLIMIT_FSIZE)

    def limit(size):
        resource.setrlimit(resource.RLIMIT_FSIZE, limits if size is None else (size, limits[1]))

    yield limit
    limit(None)


def test_a_disk_that_fills_during_training_loses_nothing(tmp_path, uninterrupted, full_disk):
    class Filling(Line):
        def validate(self, variables):
            self.validations = getattr(self, "validations", 0) + 1
            full_disk(1500 if self.validations > 3 else None)
            return super().validate(variables)

    with pytest.raises(OSError, match=tmp_path.name):
        fit(Filling(), CONFIG, Run(tmp_path))
    full_disk(None)
    fit(Line(), CONFIG, Run(tmp_path))
    assert outcome(tmp_path)[1] == uninterrupted[1]


def test_a_full_disk_leaves_no_half_file_and_keeps_the_old_one(
    cli, tmp_path, covers, full_disk, monkeypatch
):
    (old := tmp_path / "out/model.safetensors").parent.mkdir()
    old.write_bytes(b"old")
    monkeypatch.setenv("REDJAX_CACHE", str(tmp_path / "cache"))
    full_disk(50_000)
    exporting = cli("export", "xray", "-o", old, "--force")
    training = cli("train", "rednet", f"data.path={covers}", f"out={tmp_path}/run")
    full_disk(None)
    assert (exporting[0], training[0]) == (2, 2)
    assert str(old) in exporting[2]
    assert "REDJAX_CACHE" in training[2]
    assert (list(old.parent.iterdir()), old.read_bytes()) == ([old], b"old")
    assert not list(tmp_path.rglob("planes.bin"))


def test_a_read_only_folder_is_named_before_the_work(cli, covers, tmp_path):
    tmp_path.chmod(0o500)
    folder = "/sys" if os.geteuid() == 0 else tmp_path  # Permissions do not stop root.
    for command in (
        ("scan", covers, "--csv", f"{folder}/r.csv"),
        ("train", "rednet", *words(TINY), f"data.path={covers}", f"out={folder}/run"),
    ):
        status, output, messages = cli(*command)
        assert (status, output) == (2, "")
        assert f"{folder}/r" in messages


def test_a_closed_pipe_is_not_a_finding_and_the_report_is_still_written(covers, tmp_path):
    def scan(*options):
        command = [sys.executable, "-m", "redjax", "scan", covers, *options]
        reading, writing = os.pipe()
        os.close(reading)
        with os.fdopen(writing, "wb") as closed:
            return subprocess.Popen(command, stdout=closed, stderr=subprocess.PIPE, text=True)

    for process, status in ((scan(), 2), (scan("--csv", tmp_path / "r.csv"), 3)):
        messages = process.communicate()[1]
        assert process.returncode == status
        assert "standard output" in messages
        assert "Traceback" not in messages
    assert len((tmp_path / "r.csv").read_text().splitlines()) == 41


def test_a_compile_cache_that_cannot_be_used_is_named_once_and_the_work_goes_on(covers, tmp_path):
    (tmp_path / "file").touch()
    environment = os.environ | {"JAX_COMPILATION_CACHE_DIR": str(tmp_path / "file/cache")}
    environment["JAX_PERSISTENT_CACHE_MIN_COMPILE_TIME_SECS"] = "0"
    command = [sys.executable, "-m", "redjax", "embed", covers, tmp_path / "stego"]
    command += ["--method=lsbm", "--payload=0.4"]
    done = subprocess.run(command, env=environment, capture_output=True, text=True, check=True)
    (message,) = done.stderr.splitlines()
    assert f"{tmp_path}/file/cache is damaged or cannot be written" in message


def test_a_damaged_model_file_is_refused_and_a_strangers_names_no_place(tmp_path):
    path = tmp_path / "model.safetensors"
    redjax.export("xray", path)
    variables, description = read_model(path)
    data = path.read_bytes()
    for damaged in (b"", data[:-9], data[:-9] + bytes(9), data.replace(b"config", b"confix")):
        path.write_bytes(damaged)
        with pytest.raises(ValueError, match="damaged"):
            redjax.load(path)
    description["config"] |= {"out": "elsewhere", "data.path": "tfds:mnist"}
    write_model(path, variables, description)
    assert (redjax.load(path).config.out, redjax.load(path).config.data.path) == (None, None)


def test_odd_files_work_or_name_their_cause(cli, tmp_path, camera):
    folder, picture = tmp_path / "in", camera[:128, :128]
    whole = save(folder / "née à\nParis.png", picture).read_bytes()
    save(folder / "one pixel.png", picture[:1, :1])
    save(folder / "constant.png", np.zeros_like(picture))
    for name, data in {"empty.png": b"", "cut.png": whole[:500], "misnamed.jpg": whole}.items():
        (folder / name).write_bytes(data)
    (folder / "loop.png").symlink_to("loop.png")
    results = map(json.loads, cli("scan", folder, "--json")[1].splitlines())
    errors = {os.path.split(r["path"])[1]: r["verdict"] == "error" for r in results}
    assert len(errors) == 7
    assert {name for name, failed in errors.items() if failed} == {
        "cut.png",
        "empty.png",
        "loop.png",
    }
    status, _, messages = cli("embed", folder, tmp_path / "out", "--method=lsbm", "--payload=0.4")
    assert status == 2
    assert (tmp_path / "out/née à\nParis.png").exists()
    for name, cause in {
        "empty.png": "empty",
        "cut.png": "cut short",
        "one pixel.png": "128",
    }.items():
        status, _, messages = cli("hide", folder / name, folder / name, "-o", tmp_path / "c.png")
        assert status == 2
        assert cause in messages
        assert cli("reveal", folder / name, "-o", tmp_path / "c.png")[0] in (1, 2)


CAPPED = """
import resource, sys, redjax
resource.setrlimit(resource.RLIMIT_DATA, (500 << 20, 500 << 20))
from redjax.core.config import read_yaml
from pathlib import Path
for path in map(Path, sys.argv[1:]):
    try:
        (read_yaml if path.suffix == ".yaml" else redjax.read)(path)
    except ValueError as error:
        print(error)
"""


def test_limits_refuse_at_once_under_a_memory_cap(tmp_path):
    with (tmp_path / "pixels.png").open("wb") as file:
        png.Writer(40_000, 40_000, greyscale=True, bitdepth=1, compression=1).write_packed(
            file, [bytes(5000)] * 40_000
        )
    frames = dicom(np.zeros((2, 8, 8), np.uint8), 8)
    frames.NumberOfFrames = 10**8
    save_dicom(tmp_path / "frames.dcm", frames)
    with (tmp_path / "large.yaml").open("wb") as file:
        file.truncate(2**31)
    command = [sys.executable, "-c", CAPPED, *sorted(tmp_path.iterdir())]
    lines = subprocess.check_output(
        command, text=True, env=os.environ | {"OPENBLAS_NUM_THREADS": "1"}
    ).splitlines()
    for line, cause in zip(lines, ("frames, and the limit", "allowed", "pixels in a"), strict=True):
        assert cause in line
