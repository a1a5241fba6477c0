"""Process-wide settings, and threads."""

import os
import stat

import jaxlib.version
import pytest

import redjax
from redjax.core import precision, process


@pytest.fixture
def root(tmp_path, monkeypatch):
    """An empty environment, a cache that is not made yet, and a umask that lets anyone write."""
    monkeypatch.setattr(os, "environ", {"REDJAX_CACHE": str(tmp_path / "cache"), "MALLOC_": ""})
    umask = os.umask(0)
    yield tmp_path / "cache"
    os.umask(umask)


def test_only_its_owner_can_write_the_compile_cache(root):
    process.tune_process()
    assert os.environ["JAX_COMPILATION_CACHE_DIR"] == str(root / "compiled")
    assert [stat.S_IMODE(f.stat().st_mode) for f in (root, root / "compiled")] == [0o700] * 2
    (root / "compiled/program").touch()
    assert (process.private_folder("compiled") / "program").exists()


def test_a_compile_cache_that_was_open_to_others_is_emptied_and_cannot_be_swapped(root):
    (root / "compiled").mkdir(parents=True)
    (root / "compiled/program").touch()
    folder = process.private_folder("compiled")
    assert (stat.S_IMODE(folder.stat().st_mode), list(folder.iterdir())) == (0o700, [])
    assert root.stat().st_mode & stat.S_ISVTX


@pytest.mark.parametrize("fault", ["open parent", "link", "file"])
def test_no_program_is_kept_where_that_is_unsafe_or_impossible(root, fault, caplog):
    if fault == "open parent":
        root.parent.chmod(0o777)
    elif fault == "link":
        root.mkdir()
        (root / "compiled").symlink_to(root.parent)
    else:
        root.touch()
    process.tune_process()
    assert "JAX_COMPILATION_CACHE_DIR" not in os.environ
    assert "Set REDJAX_CACHE" in caplog.text


def test_only_training_reserves_a_gpus_memory(root):
    process.tune_process(training=True)
    assert "XLA_PYTHON_CLIENT_PREALLOCATE" not in os.environ
    process.tune_process()
    assert os.environ["XLA_PYTHON_CLIENT_PREALLOCATE"] == "false"


def test_with_jax_0_11_the_faulty_fusions_are_turned_off_or_bfloat16_is_refused(root, monkeypatch):
    monkeypatch.setattr(jaxlib.version, "__version__", "0.11.2")
    os.environ["XLA_FLAGS"] = "--xla_dump_to=here"
    process.tune_process()
    assert os.environ["XLA_FLAGS"] == "--xla_dump_to=here --xla_cpu_experimental_ynn_fusion_type="
    monkeypatch.setattr(precision, "_uses_ynnpack", lambda: True)
    for preset in ("xray", "dra"):
        model = redjax.load(preset).config.model
        with pytest.raises(ValueError, match="computes bfloat16 wrongly"):
            model.build("bfloat16")
