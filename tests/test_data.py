import shutil
import subprocess
import sys
import warnings

import numpy as np
import PIL.Image
import pytest

from redjax.api.presets import preset_settings, resolve
from redjax.data.config import DataConfig
from redjax.data.dataset import Dataset
from redjax.data.preparation import LookIndex
from redjax.data.ready_made import match_pairs
from redjax.io import jpeg
from tests.files import dicom, save, save_dicom


def dataset(folder, coefficients=False, **settings):
    return Dataset(DataConfig(str(folder), **settings), coefficients, pairs=True)


def names(items):
    return [item.name for item in items]


def test_a_flat_folder_is_split_7_2_1_by_patient(covers, caplog):
    data = dataset(covers)
    patients = [{name[:8] for name in names(items)} for items in data.splits.values()]
    assert [len(group) for group in patients] == [14, 4, 2]
    assert len(set.union(*patients)) == 20
    data.to_train(32)
    assert "40 images grouped by the file-name pattern" in caplog.text


def test_dicom_is_split_by_patient_id(tmp_path, tiles):
    for number, tile in enumerate(tiles):
        save_dicom(tmp_path / f"IM{number}", dicom(tile[None], 8, patient=f"p{number % 10}"))
    splits = dataset(tmp_path).splits.values()
    assert [len({item.patient for item in items}) for items in splits] == [7, 2, 1]


def test_untidy_folders(tmp_path, tiles, camera, caplog):
    save(tmp_path / "Train/deep/a.PNG", tiles[0])
    save(tmp_path / "Train/b.bmp", camera[:70, :99])
    save(tmp_path / "Validation/c.png", tiles[1])
    save(tmp_path / "TEST/d.png", tiles[2])
    save(tmp_path / "TEST/copy.pgm", tiles[0])
    (tmp_path / "Train/broken.png").write_bytes(b"")
    (tmp_path / "Train/._b.bmp").write_bytes(b"resource fork")
    (tmp_path / "Train/labels.csv").write_text("a,b")
    (tmp_path / "Train/loop").symlink_to(tmp_path)
    splits = [names(items) for items in dataset(tmp_path).splits.values()]
    assert splits == [["Train/b.bmp", "Train/deep/a.PNG"], ["Validation/c.png"], ["TEST/d.png"]]
    assert "1 unusable files: Train/broken.png (the file is empty)" in caplog.text
    assert "TEST/copy.pgm = Train/deep/a.PNG" in caplog.text


def test_ready_made_pairs_are_matched_by_name(tmp_path, tiles, caplog):
    for path, tile in zip(
        ["cover/A.png", "stego/a.pgm", "cover/b.png", "stego/c.png"], tiles, strict=False
    ):
        save(tmp_path / path, tile)
    data = dataset(tmp_path)
    assert names(data.cache.items) == ["cover/A.png"]
    np.testing.assert_array_equal(data.cache.plane(0, stego=True).values, tiles[1])
    assert "2 unmatched files: cover/b.png, stego/c.png" in caplog.text
    with pytest.raises(ValueError, match="destroy"):
        dataset(tmp_path, resize=32)


def test_the_cache_is_private_and_notices_changes_and_damage(tmp_path, tiles, monkeypatch):
    monkeypatch.setenv("REDJAX_CACHE", str(tmp_path / "cache"))
    for tile in tiles[:2]:
        save(tmp_path / "in/a.bmp", tile)
        np.testing.assert_array_equal(dataset(tmp_path / "in").cache.plane(0).values, tile)
    (stored,) = (tmp_path / "cache").rglob("planes.bin")
    assert stored.parent.parent.stat().st_mode & 0o077 == 0
    for damaged in (b"short", bytes(tiles[1].size)):
        stored.write_bytes(damaged)
        np.testing.assert_array_equal(dataset(tmp_path / "in").cache.plane(0).values, tiles[1])


@pytest.mark.parametrize("name", ["bilinear", "lanczos"])
def test_resizing_uses_the_named_filter(tmp_path, camera, name):
    save(tmp_path / "a.png", camera[:256])
    wanted = PIL.Image.fromarray(camera[:256]).resize((128, 64), PIL.Image.Resampling[name.upper()])
    plane = dataset(tmp_path, resize=64, resize_filter=[name]).cache.plane(0)
    np.testing.assert_array_equal(plane.values, wanted)


def test_the_jpeg_domain_keeps_real_files_and_compresses_bitmaps(tmp_path, tiles):
    save(tmp_path / "a.jpg", tiles[0], quality=90)
    save(tmp_path / "b.png", tiles[0])
    cache = dataset(tmp_path, coefficients=True, jpeg_quality=[60]).cache
    for number, quality in enumerate((90, 60)):
        coefficients, table = jpeg.components(jpeg.compress(tiles[0], quality))[0]
        np.testing.assert_array_equal(cache.plane(number).values, coefficients)
        np.testing.assert_array_equal(cache.plane(number).table, table)


@pytest.mark.parametrize(
    ("preset", "name"),
    [("chestxray14", "images_001/images/00000001_000.png"), ("bossbase", "1.pgm")],
)
def test_presets_read_the_public_layouts(tmp_path, camera, preset, name):
    save(tmp_path / name, camera)
    save(tmp_path / "figure.jpg", camera)
    cache = Dataset(resolve(preset_settings(preset) | {"data.path": tmp_path}).data).cache
    assert (names(cache.items), cache.shapes.tolist()) == ([name], [[256, 256]])


def test_scoring_never_includes_what_a_run_has_seen(covers, tmp_path):
    folder = shutil.copytree(covers, tmp_path / "covers")
    before = dataset(folder)
    seen = {name[:8] for name in names(before.splits["train"] + before.splits["val"])}
    for item in before.splits["test"][:2]:
        (folder / item.name).unlink()
    assert {name[:8] for name in names(dataset(folder).splits["test"])} & seen
    for split in ("auto", "test"):
        scored = dataset(folder, split=split).to_score(32, before.seen_in_training())
        assert names(scored) == names(before.splits["test"][2:])


@pytest.fixture
def nameless(tmp_path, tiles):
    """A folder whose names give no patients."""
    for number, tile in enumerate(tiles):
        save(tmp_path / f"nameless/{number}.png", tile)
    return tmp_path / "nameless"


@pytest.mark.parametrize("change", [{"resize": 48}, {"coefficients": True, "jpeg_quality": [60]}])
def test_no_preparation_moves_an_image_to_another_split(nameless, change):
    plain, prepared = dataset(nameless), dataset(nameless, **change)
    for name, items in plain.splits.items():
        assert names(items) == names(prepared.splits[name])
    scored = prepared.to_score(32, plain.seen_in_training())
    assert set(names(scored)) == set(names(plain.splits["test"]))


def test_a_resized_and_compressed_copy_is_recognised_and_a_namesake_is_not(tmp_path, camera):
    quarters = camera.reshape(4, 128, 4, 128).swapaxes(1, 2).reshape(16, 128, 128)[4:]
    for number, tile in enumerate(quarters):
        save(tmp_path / f"first/{number}.png", tile)
        smaller = PIL.Image.fromarray(tile).resize((96, 96), PIL.Image.BICUBIC)
        save(tmp_path / f"copies/{number}.jpg", np.array(smaller), quality=85)
        save(tmp_path / f"others/{number}.png", quarters[number - 1].T)
    first = dataset(tmp_path / "first")
    held_out, seen = [item.stem for item in first.splits["test"]], first.seen_in_training()
    assert [item.stem for item in dataset(tmp_path / "copies").to_score(32, seen)] == held_out
    assert len(dataset(tmp_path / "others").to_score(32, seen)) == 12
    whole = dataset(tmp_path)
    groups = {item.name: whole.group(item) for item in whole.cache.items}
    assert len(set(groups.values())) == 24
    assert all(groups[f"first/{n}.png"] == groups[f"copies/{n}.jpg"] for n in range(12))


def test_copies_are_found_among_thousands_of_one_name():
    random, index = np.random.default_rng(0), LookIndex()
    looks = [int.from_bytes(random.bytes(32)) for _ in range(3000)]
    for number, look in enumerate(looks):
        assert index.find("image", look) is None
        index.add("image", look, str(number))
    for number, look in enumerate(looks):
        changed = sum(1 << int(bit) for bit in random.choice(256, 15, replace=False))
        assert index.find("image", look ^ changed) == str(number)


@pytest.mark.parametrize(
    ("cover", "stegos"),
    [
        ("Cover/1.jpg", {"JMiPOD": "JMiPOD/1.jpg", "UERD": "UERD/1.jpg"}),
        ("cover/1.png", {"stego/hill": "stego/hill/1.pgm", "stego/wow/0.4": "stego/wow/0.4/1.png"}),
        ("cover/train/1.png", {"stego/hill": "stego/hill/train/1.png", "f5": "train/f5/1.png"}),
        ("a/covers/p1/1.png", {"stego_0.2": "a/stego_0.2/p1/1.png"}),
    ],
)
def test_layouts_of_ready_made_pairs(cover, stegos):
    strays = ["Test/1.jpg", "UERD/2.jpg"]
    assert match_pairs([cover, *stegos.values(), *strays]) == {cover: stegos}
    assert match_pairs([cover, *strays]) == {}


def test_other_pictures_beside_a_cover_folder_are_not_taken_for_stego_images(tmp_path, camera):
    save(tmp_path / "covers/a.png", camera)
    save(tmp_path / "masks/a.png", (camera > 128).astype(np.uint8) * 255)
    with pytest.raises(ValueError, match=r"in masks/ \(it is another picture"):
        dataset(tmp_path)


BUILD_TFDS = """
import pathlib, sys
import numpy as np
import tensorflow_datasets as tfds

class Tiles(tfds.core.GeneratorBasedBuilder):
    VERSION = tfds.core.Version("1.0.0")
    DTYPE, FOLDER = np.uint8, sys.argv[1]

    def _info(self):
        image = tfds.features.Image(shape=(None, None, 1), dtype=self.DTYPE)
        features = tfds.features.FeaturesDict({"image": image})
        return tfds.core.DatasetInfo(builder=self, features=features)

    def _split_generators(self, _):
        paths = sorted(pathlib.Path(self.FOLDER).iterdir())
        splits = {"train": paths[:30], "test": paths[30:]}
        return {name: self._generate_examples(part) for name, part in splits.items()}

    def _generate_examples(self, paths):
        return ((path.name, {"image": path.read_bytes()}) for path in paths)

class Deep(Tiles):
    VERSION = Tiles.VERSION
    DTYPE, FOLDER = np.uint16, sys.argv[2]

tfds.core.utils.gcs_utils._is_gcs_disabled = True
for builder in (Tiles, Deep):
    builder(file_format="array_record").download_and_prepare()
"""


def test_tensorflow_datasets_of_8_and_16_bits_give_their_pixels(
    covers, tiles, tmp_path, monkeypatch
):
    monkeypatch.setenv("TFDS_DATA_DIR", str(tmp_path / "tfds"))
    deep = [tile.astype(np.uint16) * 251 for tile in tiles]
    for number, tile in enumerate(deep):
        save(tmp_path / f"deep/{number}.png", tile)
    (tmp_path / "build.py").write_text(BUILD_TFDS)
    subprocess.run([sys.executable, tmp_path / "build.py", covers, tmp_path / "deep"], check=True)
    monkeypatch.setattr("socket.getaddrinfo", lambda *_, **__: pytest.fail("it used the network"))
    for name, wanted in {"tiles": tiles, "deep": deep}.items():
        with warnings.catch_warnings(action="ignore", category=DeprecationWarning):  # Its own.
            data = dataset(f"tfds:{name}")
        found = {data.cache.plane(number).values.tobytes() for number in range(40)}
        assert found == {tile.tobytes() for tile in wanted}
        assert len(data.splits["test"]) == 10
    assert "tensorflow" not in sys.modules
