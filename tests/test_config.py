import subprocess
import sys

import pytest

from redjax.api.presets import preset_settings, resolve
from tests.files import ROOT


@pytest.mark.parametrize(
    "path", sorted((ROOT / "configs").glob("*.yaml")), ids=lambda path: path.stem
)
def test_every_preset_is_valid_and_shows_its_command(path):
    assert resolve(preset_settings(path.stem)).steps > 0
    assert "python train.py" in path.read_text()


def test_the_paper_preset_is_the_papers_recipe():
    config = resolve(preset_settings("rednet_paper"))
    assert (config.steps, config.batch_size, config.crop) == (400_000, 16, 256)
    assert (config.optimizer.name, config.optimizer.learning_rate) == ("adamax", 1e-3)
    assert (config.model.highpass, config.model.epsilon) == (False, 1e-5)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["rednett"], "Did you mean rednet?"),
        (["rednet", "stego.paylod=0.4"], "Did you mean stego.payload?"),
        (["rednet", "payload=0.4"], "or stego.payload?"),
        (["rednet", "stego.method=s-uniward"], "Did you mean suniward?"),
        (["rednet", "precision=bfloat"], "Did you mean bfloat16?"),
        (["rednet", "stego.payload=4"], "at most 1.58"),
        (["rednet", "stego.payload=0,4"], "such as 0.4"),
        (["rednet", "stego.method=hill,uerd"], "all spatial or all JPEG"),
        (["rednet", "batch_size=7"], "even"),
        (["rednet", "steps=many"], "steps=many is not possible"),
        (["rednet", "steps"], "expected key=value"),
        (["rednet", "stego.curriculum=9"], "from 0.4, the final one, to 1.58"),
        (["rednet", "stego.method=lsbm", "stego.curriculum=1.2"], "to 1, the most that lsbm"),
        (["rednet", "stego.curriculum=0.7,0.1"], "stego.curriculum=0.7,0.1 is not possible"),
        (["rednet", "model=srnet"], "with keys such as model.name"),
        (["rednet", "model.heads=3"], "model.name=rednet does not depend on it"),
        (["rednet", "model.name=yenet", "model.siem=true"], "model.siem=True would have no effect"),
        (["rednet", "model.name=srm", "init=xray"], "srm is a feature set"),
        (["rednet", "refit=true"], "it is for rednet_lite"),
        (["rednet", "stego.chroma=true"], "it is for JPEG methods"),
        (["rednet", "data.jpeg_quality=75"], "it is for JPEG methods"),
        (["rednet", "data.resize_filter=box"], "there is no data.resize"),
        (["rednet", "container_models=dra"], "it needs containers=1"),
        (["rednet", "containers=1", "stego.payload=0.4"], "no embedder is used"),
        (["demo", "data.include=*.png"], "data.path is not a folder"),
        (["demo", "data.patient_pattern=^(p\\d+)_"], "matches no file's name"),
        (["demo", "data.path=samples:color"], "nor samples:colour"),
        (["rednet", "init=xray"], "is a rednet_lite, and this run trains another network"),
        (["rednet", "init=rednet", "model.highpass=false"], "trained with model.highpass=True"),
        (["rednet"], "data.path=FOLDER"),
        (["rednet", "data.path=missing"], "is not a folder"),
    ],
)
def test_mistakes_fail_with_advice_and_leave_nothing(
    cli, tmp_path, monkeypatch, arguments, message
):
    monkeypatch.chdir(tmp_path)
    status, _, messages = cli("train", *arguments)
    assert status == 2
    assert message in messages
    assert not list(tmp_path.iterdir())


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_a_file_as_windows_saves_it(tmp_path, encoding):
    text = "base: rednet\r\nout: 007\r\nstego:\r\n  payload: [0.1, 0.2]\r\n"
    text += "optimizer.learning_rate: 1e-4\r\n"
    (tmp_path / "mine.yaml").write_bytes(text.encode(encoding))
    config = resolve(preset_settings(tmp_path / "mine.yaml"))
    assert (config.out, config.stego.payload) == ("007", [0.1, 0.2])
    assert (config.optimizer.learning_rate, config.model.highpass) == (1e-4, True)


@pytest.mark.parametrize(
    ("content", "advice"),
    [
        ("# résumé\nsteps: 1".encode("cp1252"), "Save it as UTF-8"),
        (b'steps: 1\r\nout: "C:\\data\\runs"', "line 2. Write a Windows path"),
        (b"model:\r\n\tname: srnet", "line 2. Indent with spaces"),
        ("steps:\xa01\nseed: 2".encode(), "non-breaking spaces"),
        (b"", "must hold `key: value` lines"),
        (b"stego:\n  payload: 0.1\nsteps: 1\nstego:\n  draws: 2", "stego twice, at lines 1 and 4"),
        (b"stego:\n  payload: 0.1\nstego.payload: 0.2", "stego.payload twice, at lines 2 and 3"),
    ],
)
def test_a_file_that_windows_habits_broke_says_how(tmp_path, content, advice):
    (tmp_path / "mine.yaml").write_bytes(content)
    with pytest.raises(ValueError, match=advice):
        preset_settings(tmp_path / "mine.yaml")


@pytest.mark.parametrize("section", ["model:", "model: null", "model: {}", "model:\n  # width: 2"])
def test_an_empty_section_changes_nothing(tmp_path, section):
    (tmp_path / "mine.yaml").write_text(f"base: rednet\n{section}\n")
    assert resolve(preset_settings(tmp_path / "mine.yaml")) == resolve(preset_settings("rednet"))


def test_importing_and_asking_for_help_load_nothing_heavy():
    code = "import os, sys; e = dict(os.environ); import redjax.cli; "
    code += "print(e == os.environ, 'numpy' in sys.modules)"
    assert subprocess.check_output([sys.executable, "-c", code], cwd=ROOT).split() == [
        b"True",
        b"False",
    ]
