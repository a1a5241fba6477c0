"""The manual's examples. Trainings are cut to a few steps, or only planned if they take hours."""

import re
import shlex
import shutil
from pathlib import Path

import pytest
from skimage.metrics import peak_signal_noise_ratio

from redjax.api.presets import preset_settings, resolve
from redjax.api.tasks import TASKS
from redjax.core.config import parse_words, to_settings
from redjax.data import samples
from redjax.detect.config import DetectConfig
from redjax.hiding.config import HidingConfig
from redjax.studies.plan import plan
from tests.files import ROOT, TINY, load, save, words

PAGES = {path.stem: path for path in [ROOT / "README.md", *ROOT.glob("docs/*.md")]}
SHORT = {"rednet": TINY, "site": {"steps": 2, "batch_size": 8, "crop": 32, "stego.curriculum": []}}
SHORT["rednet_lite"] = SHORT["site"]
# Pages whose commands take hours.
LONG = ["models", "results", "hiding-results"]


def blocks(page, language):
    return re.findall(rf"```{language}\n(.*?)```", PAGES[page].read_text(), re.S)


def commands(page):
    """The words after `redjax` of each command."""
    text = re.sub(r"python (train|evaluate)\.py", r"redjax \1", "".join(blocks(page, "sh")))
    lines = re.findall(r"^(?:srun )?redjax ([^>\n]*)", text.replace("\\\n", " "), re.M)
    return [shlex.split(line, comments=True) for line in lines]


@pytest.fixture
def workplace(tmp_path, monkeypatch, covers):
    monkeypatch.chdir(tmp_path)
    picture = samples.picture("astronaut.png", colour=True)
    for name in ("carrier.png", "archive/a.png", "DATA/kodak/a.png"):
        save(tmp_path / name, picture[:256, :256])
    for name in ("secret.png", "DATA/kodak/b.png"):
        save(tmp_path / name, picture[256:, 256:])
    for number in range(256):
        tile = picture[number // 16 * 32 :, number % 16 * 32 :, 1][:32, :32]
        save(tmp_path / f"MY_CLEAN_IMAGES/{number}.png", tile)
    for name in ("covers", "DATA/xray"):
        shutil.copytree(covers, tmp_path / name)
    for number in range(4):
        save(tmp_path / f"DATA/xray-bicubic/{number}.png", picture[64 * number :][:64, :64, 0])
    shutil.copy(ROOT / "examples/plugin.py", tmp_path)


def after(command, option):
    return command[command.index(option) + 1]


@pytest.mark.parametrize("page", sorted(set(filter(commands, PAGES)) - set(LONG)))
def test_the_commands_run(page, cli, workplace):
    secrets = {}
    for command in commands(page):
        is_long = command[0] == "train" and command[1] not in SHORT
        if is_long or any(word.startswith("cluster.") for word in command):
            continue  # The next test checks its settings.
        if command[0] == "train":
            command += words(SHORT[command[1]])
        status, _, messages = cli(*command, *["--dry-run"] * (command[0] == "study"))
        # Only `scan` has other statuses for a job well done: 1 for stego, and 3 for unsure.
        assert status in ((0, 1, 3) if command[0] == "scan" else (0,)), (command, messages)
        if command[0] == "hide":
            secrets[after(command, "-o")] = command[2]
        if command[0] == "reveal":
            revealed, secret = load(after(command, "-o")), load(secrets[command[1]])
            assert peak_signal_noise_ratio(secret, revealed) > 22, command


def test_all_trainings_and_studies_have_valid_settings():
    checked = []
    for name, preset, *rest in (command for page in PAGES for command in commands(page)):
        if "--plugin" in rest:
            continue
        if name == "train":
            settings = parse_words(rest)
            checked.append(resolve(preset_settings(preset) | settings))
            unused = TASKS[checked[-1].task].unused_keys(checked[-1], False)
            assert not [key for key, value in settings.items() if value and key in unused]
        elif name == "study":
            checked += [cell.scored for cell in plan(preset, parse_words(rest)).cells]
    assert len(checked) > 100


def test_the_python_and_yaml_examples_run(tmp_path):
    names = {}
    exec("\n".join(blocks("python", "python")), names)
    assert names["stegos"].shape == (4, 32, 128)
    assert blocks("studies", "python")[0] in (ROOT / "examples/plugin.py").read_text()
    (tmp_path / "a.yaml").write_text(blocks("studies", "yaml")[0])
    assert len([cell.scored for cell in plan(tmp_path / "a.yaml", {}).cells]) == 48
    (tmp_path / "a.yaml").write_text(blocks("configuration", "yaml")[0])
    assert resolve(preset_settings(tmp_path / "a.yaml")).stego.method == ["suniward", "hill"]


def test_every_key_is_documented():
    listing = ("configuration", "scaling", "hiding")
    text = "".join(path.read_text() for name, path in PAGES.items() if name.startswith(listing))
    keys = to_settings(DetectConfig()) | to_settings(HidingConfig())
    assert [key for key in keys if f"`{key}`" not in text] == []


def test_every_link_leads_somewhere():
    for page in PAGES.values():
        prose = re.sub(r"`+[^`]*`+", "", page.read_text())
        for name, anchor in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", prose):
            target = Path(page.parent, name or page.name)
            assert target.exists(), (page.name, name)
            if anchor:
                headings = re.findall(r"^#+ (.*)", target.read_text().lower(), re.M)
                anchors = [re.sub(r"[^\w -]", "", h).replace(" ", "-") for h in headings]
                assert anchor in anchors, (page.name, name)
