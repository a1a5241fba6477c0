import io
import itertools
import struct

import jpeglib
import numpy as np
import PIL.Image
import pytest

from benchmarks import checks_places as places
from benchmarks.checks_places import data_set, dicom, png, saved
from redjax.data import samples
from redjax.forensics.low_bits import messages
from redjax.scanning.inspection import inspect
from tests.files import png_bytes

TEXT = b"Meet me by the old mill at nine, and come alone. J"
ZIP = places.small_zip()


def bits_of(data, order="big"):
    return np.unpackbits(np.frombuffer(data, np.uint8), bitorder=order)


def write(values, bits, count=1, rising=False):
    """Put bits into the first values of an array, or of a view of one."""
    groups = np.resize(bits, (-(-len(bits) // count), count))[:, :: -1 if rising else 1]
    for at, group in zip(np.ndindex(values.shape), groups, strict=False):
        values[at] = values[at] >> count << count | int("".join(map(str, group)), 2)


def written(pixels, *arguments):
    write(pixels := pixels.copy(), *arguments)
    return pixels


def found(file, check="low_bits"):
    (finding,) = inspect(file).findings[check]
    return finding


def _stepic(message):
    stops = np.arange(len(message)) == len(message) - 1
    return np.column_stack([bits_of(message).reshape(-1, 8), stops]).ravel()


# Each tool's format, from its description.
TOOLS = {
    "stegano": lambda x, m: written(x, bits_of(b"%d:" % len(m) + m)),
    "stepic": lambda x, m: written(x, _stepic(m)),
    "stego-lsb": lambda x, m: written(x, bits_of(struct.pack("<H", len(m)) + m), 2),
    "stegpy": lambda x, m: written(
        x, bits_of(b"stegv3" + struct.pack(">IB", len(m), 0) + m, "little"), 2, True
    ),
}
MESSAGES = [
    TEXT,
    "Встретимся возле старой мельницы".encode(),
    b"A" * 50,
    b"k3Jq9/Zx+PLm20vB7tYcW5nRa8GhE1uD4sOiF6",
    TEXT * 9,
    ZIP[:1200],
]


@pytest.mark.parametrize("tool", TOOLS)
def test_a_tools_message_is_named_and_given_back(tool, photo):
    for message in MESSAGES:
        finding = found(png(TOOLS[tool](photo, message)))
        assert finding.data == message
        assert tool in finding.detail


def test_stegano_may_write_whole_red_values(photo):
    pixels = photo.copy()
    pixels[0, :51, 0] = list(bytes([50]) + TEXT)
    assert found(png(pixels)).data == TEXT


def test_stegpy_may_write_into_a_jpegs_coefficients(photo, tmp_path):
    (path := tmp_path / "a.jpg").write_bytes(saved(photo, "JPEG"))
    file = jpeglib.read_dct(str(path))
    zigzag = sorted(np.ndindex(8, 8), key=lambda at: (sum(at), at[1 - sum(at) % 2]))[1:]
    slots = [(*block, *at) for block in np.ndindex(file.Y.shape[:2]) for at in zigzag][1:]
    for at, bit in zip(slots, bits_of(b"stegv3\0\0\0\x32\0" + TEXT, "little"), strict=False):
        file.Y[at] = (abs(file.Y[at]) & ~1 | bit) * (-1 if file.Y[at] < 0 else 1)
    file.write_dct(str(path))
    assert found(path.read_bytes()).data == TEXT


def test_text_is_found_in_any_usual_order(photo):
    paths = [lambda x: x, lambda x: x[::-1], lambda x: x.swapaxes(0, 1), lambda x: x[::-1, ::-1]]
    channels = [slice(3), slice(2, None, -1), slice(4), 0, 2, 3]
    for path, chosen, count, order in itertools.product(
        paths, channels, (1, 2, 4), ("big", "little")
    ):
        pixels = np.dstack([photo, photo[..., 0].T.ravel().reshape(photo.shape[:2])])
        write(path(pixels)[..., chosen], bits_of(TEXT + b"\0", order), count, order == "little")
        assert [finding.data for finding in messages.find(pixels, 8)] == [TEXT]


def test_a_length_before_a_message_and_a_files_own_end_are_used(photo):
    larger = np.tile(photo, (2, 1, 1))
    for header, message in ((struct.pack(">I", 50), TEXT), (b"", ZIP), (b"\0\0\x08\0", ZIP)):
        assert found(png(written(larger, bits_of(header + message)))).data == message
    assert found(png(written(photo, bits_of(b"\x7fELF")))).kind == "program"


def test_any_depth_and_size_will_do(photo):
    bits, grey = bits_of(TEXT + b"\0"), photo[..., :1]
    files = [
        dicom(data_set(written(grey[..., 0] * np.int16(9) - 1000, bits), 12)),
        png_bytes(written(photo * np.uint16(257), bits), 16),
        png_bytes(written(grey >> 4, bits), 4),
        png_bytes(written(grey >> 7, bits), 1),
        png(written(photo[:12, :12], bits)),
        png(written(photo.reshape(-1, 1, 3), bits)),
    ]
    assert [found(file).data for file in files] == [TEXT] * len(files)


@pytest.mark.parametrize("format", ["PNG", "BMP", "GIF"])
def test_palettes_and_their_indices_are_read(format, photo):
    picture, bits = PIL.Image.fromarray(photo).quantize(256), bits_of(TEXT + b"\0")
    indices, colours = np.array(picture), np.array(picture.getpalette(), np.uint8)
    for pair in ((written(indices, bits), colours), (indices, written(colours, bits))):
        changed, output = PIL.Image.fromarray(pair[0]), io.BytesIO()
        changed.putpalette(pair[1].tobytes())
        changed.save(output, format, optimize=False)
        assert [f.data for each in inspect(output.getvalue()).findings.values() for f in each] == [
            TEXT
        ]


def test_smooth_flat_dithered_and_noisy_pictures_spell_no_message():
    random, ramp = np.random.default_rng(0), np.linspace(90, 130, 512)
    astronaut = samples.picture("astronaut.png", colour=True)
    pictures = [
        astronaut,
        samples.picture("moon.png"),
        np.array(PIL.Image.fromarray(astronaut).convert("P"))[..., None],
        (ramp[:, None, None] + ramp[None, :, None] / 9 + random.normal(0, 1, (512, 512, 3))).astype(
            np.uint8
        ),
        np.broadcast_to(np.array([0, 1, 0], np.uint8), (512, 512, 3)),
        random.integers(0, 256, (512, 512, 4), np.uint8),
    ]
    for picture, (top, left) in itertools.product(pictures, random.integers(0, 300, (60, 2))):
        assert not list(messages.find(picture[top:, left:], 8))


def test_scattered_bits_that_no_viewer_shows_are_found_and_drawings_are_not(photo):
    grey = photo[..., 0]
    marks = np.random.default_rng(0).integers(0, 2, grey.shape, np.uint8)
    box = np.pad(np.ones((41, 55), np.uint8), 10)

    def above(marks, *elements):
        cells = grey + (marks.astype(np.uint16) << 13)
        pixels = (0x7FE00010, "OW", cells.tobytes())
        return dicom(data_set(grey.astype(np.uint16), 12), pixels, *elements)

    for file, check in (
        (above(marks), "unused_bits"),
        (saved(np.dstack([grey, 254 | marks]), "PNG"), "alpha"),
    ):
        assert found(file, check).data == np.packbits(marks).tobytes()
    signed = dicom(
        data_set((grey * np.int16(1) - 99) * np.where(marks, 1, -1).astype(np.int16), 12)
    )
    real_alpha = saved(np.dstack([grey, grey[::-1]]), "PNG")
    for file in (above(box), above(marks, (0x60000102, "US", 13)), signed, real_alpha):
        assert not inspect(file).findings
