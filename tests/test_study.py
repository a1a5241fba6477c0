import csv
import json
from pathlib import Path

import pytest

import redjax
from redjax.api.keys import unused_keys
from redjax.report.table import Table, latex, markdown
from redjax.studies.plan import plan
from tests.files import ROOT, forget_plugins

PLUGIN = ROOT / "examples/plugin.py"
STUDY = """
preset: rednet_lite
embedders: [variance]
payloads: [0.02, 1.5]
train_payloads: [1.5]
seeds: [0, 1]
settings: {steps: 60, crop: 32, calibrate: false, optimizer.learning_rate: 0.05}
models:
  "=Mine & 100%": {model.name: tiny}
  Too large: {model.name: tiny, crop: 128}
  Mistyped: {model.name: tinny}
published:
  p_e:
    "=Mine & 100%": {1.5: 0.125}
    Theirs: {0.02: 0.4}
"""


@pytest.mark.parametrize("budget", ["small", "full"])
def test_every_preset_plans(budget):
    paths = sorted((ROOT / "configs/studies").glob("*.yaml"))
    assert len(paths) >= 10
    for path in paths:
        study = plan(path.stem, {"budget": budget})
        assert all(cell.scored for cell in study.cells)
        assert not any(unused_keys(cell.config, cell.own) for cell in study.cells)
        assert {metric for metric, _, _ in study.published} <= set(study.grid.metrics)


def test_a_study_of_a_plugin_outlives_a_failed_cell_and_resumes(cli, covers, tmp_path):
    (tmp_path / "mine.yaml").write_text(STUDY)
    out = tmp_path / "out"
    command = "study", tmp_path / "mine.yaml", f"data.path={covers}", f"out={out}"
    assert "--plugin" in cli(*command)[2]
    command += "--plugin", PLUGIN
    messages = cli(*command, "--dry-run")[2]
    assert "Did you mean tiny?" in messages
    assert "8 of 12 cells are left" in messages
    assert not out.exists()

    status, output, messages = cli(*command)
    assert (status, messages.count("smaller than the 128 px")) == (2, 4)
    rows = list(csv.DictReader((out / "results.csv").read_text().splitlines()))
    mine = {row["payload"]: row for row in rows if row["model"] == "'=Mine & 100%"}
    assert float(mine["1.5"]["value"]) < 0.1 < float(mine["0.02"]["value"])
    assert float(mine["0.02"]["low"]) < float(mine["0.02"]["value"]) <= float(mine["0.02"]["high"])
    assert (mine["1.5"]["seeds"], mine["1.5"]["published"]) == ("2", "0.125")
    assert "| Too large | failed | failed |" in output
    assert "| Theirs (cited) | 0.4 |" in output
    assert r"=Mine \& 100\%" in (out / "results.tex").read_text()
    assert {redjax.read(out / name).format for name in ("roc.png", "payloads.png")} == {"png"}

    models = sorted(out.glob("cells/*/model.safetensors"))
    assert len(models) == 2
    _, again, messages = cli(*command)
    assert again == output
    assert "4 of 12 cells are left" in messages
    assert "validation" not in messages

    forget_plugins()
    assert "--plugin" in cli("evaluate", models[0].parent)[2]
    results = json.loads(cli("evaluate", models[0].parent, "--json", "--plugin", PLUGIN)[1])
    assert results["auc"] > 0.9


def test_a_rows_own_keys_reach_its_evaluation(tmp_path):
    (tmp_path / "mine.yaml").write_text(
        "settings: {steps: 9, stego.draws: 2, data.path: 'samples:'}\n"
        "scoring: {data.limit: 5}\n"
        "models:\n"
        "  Trained: {scoring.data.path: there, scoring.data.limit: 6}\n"
        "  Loaded: {load: xray, scoring: {data: {path: there}}, precision: bfloat16}\n"
        "  Altered: {load: xray, model.width: 2}\n"
    )
    trained, loaded, altered = plan(tmp_path / "mine.yaml", {}).cells
    assert (trained.config.data.path, trained.scored.data.limit) == ("samples:", 6)
    assert {Path(cell.scored.data.path).name for cell in (trained, loaded)} == {"there"}
    assert (loaded.scored.stego.draws, loaded.scored.precision) == (2, "bfloat16")
    with pytest.raises(ValueError, match=r"model\.width cannot change"):
        altered.check()


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["spatial", "stego.payload=0.3"], "takes it from payloads="),
        (["spatial", "scoring.stego.method=wow"], "takes it from embedders="),
        (["spatial", "seed=3"], "takes it from seeds="),
        (["spatial", "models=SRNet", "model.heads=2"], "srnet does not depend on it"),
        (["lite", "models=xray", "steps=5"], "trained already"),
        (["complexity", "payloads=0.4"], "embeds nothing"),
    ],
)
def test_a_key_that_no_cell_would_use_is_refused(cli, covers, monkeypatch, arguments, message):
    monkeypatch.setattr("redjax.studies.estimate.seconds", lambda *_, **__: 0)
    status, _, messages = cli("study", *arguments, f"data.path={covers}", "--dry-run")
    assert status == 2
    assert message in messages


def test_a_plugin_that_fails_names_its_line(cli, tmp_path):
    (tmp_path / "bad.py").write_text("import redjax\nredjax.add_detector('srm', redjax.Network)\n")
    status, _, messages = cli("bench", "--plugin", tmp_path / "bad.py")
    assert status == 2
    assert "line 2" in messages
    assert "has its own srm" in messages


def test_a_study_leaves_a_users_folder_alone(cli, tmp_path):
    (tmp_path / "results.md").write_text("mine")
    assert "--force" in cli("study", "complexity", f"out={tmp_path}")[2]
    assert (tmp_path / "results.md").read_text() == "mine"


def test_names_stay_text_in_tables():
    tables = [Table("<b>", [["", "a|b"], ["[x]\\input{y}\n", "$5_"]])]
    assert r"| \[x\]\\input{y}\\n | $5\_ |" in markdown(tables, "")
    assert r"a\|b" in markdown(tables, "")
    wanted = r"{[}x]\textbackslash{}input\{y\}\textbackslash{}n & \$5\_ \\"
    assert wanted in latex(tables, "")
