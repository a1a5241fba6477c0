import re
from pathlib import Path

from redjax.config import to_settings
from redjax.detect.config import DetectConfig
from redjax.hiding.config import HidingConfig

DOCS = Path(__file__).parents[1] / "docs"


def test_the_python_examples_run():
    names = {}
    exec(
        "\n".join(re.findall(r"```python\n(.*?)```", (DOCS / "python.md").read_text(), re.S)), names
    )
    assert names["stegos"].shape == (4, 32, 128)


def test_every_key_is_documented():
    text = (DOCS / "configuration.md").read_text()
    keys = to_settings(DetectConfig()) | to_settings(HidingConfig())
    assert [key for key in keys if f"`{key}`" not in text] == []
