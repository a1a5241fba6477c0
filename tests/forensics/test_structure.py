import struct
import zlib

import imagecodecs
import numpy as np
import PIL.Image
import pytest

from benchmarks import checks_fuzz
from benchmarks import checks_places as places
from benchmarks.checks_places import ORDINARY, PLACES, chunk, jpeg, png, saved, segment, tiff
from redjax.io.files import find_images
from redjax.io.structure.regions import regions
from redjax.scanning.inspection import inspect
from tests.files import DATA, needs_data, png_bytes
from tests.forensics.looking import doubts, findings, is_ordinary

ZIP, RANDOM = places.small_zip(), places.random_block()
# These streams' last byte need not be read, so it cannot be told from data that follows.
WITHIN_A_BYTE = {"tiff: long strip, lzw", "dicom: in a JPEG-LS frame"}
# The offset is that of the zlib stream, which stores such data as it is.
PACKED = {"png: zTXt", "png: false profile"}


@pytest.mark.parametrize("name", PLACES)
def test_data_in_any_place_is_found_and_given_back(name, photo):
    for pixels in (photo, photo[..., 0].copy()):
        for data, kind in ((ZIP, "archive"), (RANDOM, "random")):
            file = PLACES[name](pixels, data)
            (found,) = findings(file)
            assert (found.kind, found.size) == (kind, len(found.data))
            if name in WITHIN_A_BYTE:
                assert data in found.data and found.size <= len(data) + 1
            else:
                assert found.data == data
                assert data not in file or 0 <= file.find(data) - found.offset <= 7 * (
                    name in PACKED
                )


def _ordinary_files(photo):
    grey, frames = photo[..., 0].copy(), [PIL.Image.fromarray(photo[::-1])]
    animated = {"save_all": True, "append_images": frames}
    yield from ((name, write(photo)) for name, write in ORDINARY.items())
    for format in ("PNG", "GIF", "TIFF", "MPO", "WEBP"):
        yield f"animated {format}", saved(photo, format, **animated)
    for name in ("packbits", "jpeg", "tiff_adobe_deflate"):
        yield f"{name} TIFF", saved(photo, "TIFF", compression=name, strip_size=2000)
    for name in ("zstd", "lzma", "lzw", "jpeg2000", "webp"):
        yield name, tiff(photo, compression=name, tile=(32, 48))
    for mode in ("1", "L", "P", "RGBA"):
        yield from ((f"{mode} {format}", saved(photo, format, mode)) for format in ("BMP", "PNG"))
    for subsampling in (0, 1, 2):
        for options in ({"restart_marker_blocks": 3}, {"optimize": True, "quality": 100}):
            for progressive in (False, True):
                yield (
                    "jpeg",
                    jpeg(photo, subsampling=subsampling, progressive=progressive, **options),
                )
    yield "cmyk", saved(photo, "JPEG", "CMYK")
    yield "12 bits", bytes(imagecodecs.jpeg8_encode(grey * np.uint16(16), bitspersample=12))
    yield "no end marker", jpeg(photo)[:-2]
    yield "planar", tiff(np.moveaxis(photo, 2, 0), photometric="rgb", rowsperstrip=7)
    yield "pages", tiff(np.array([photo] * 30), photometric="rgb")
    yield "one directory", tiff(np.array([grey] * 5), imagej=True, truncate=True)
    yield "interlaced", png_bytes(photo[:9, :3, :1] >> 6, 2, interlace=True)
    yield "plain numbers", b"P1\n# note\n3 2\n010\n1 1 0\n"
    yield "two rasters", saved(photo, "PPM") * 2
    yield "padding", png(photo) + bytes(500)
    yield "fill bytes", places.insert(jpeg(photo), -2, b"\xff" * 100)


def test_ordinary_files_are_accounted_for_to_the_last_byte(photo):
    assert [name for name, file in _ordinary_files(photo) if not is_ordinary(file)] == []


def test_a_jpeg_scan_ends_where_libjpeg_ended_it(photo):
    """One byte after it shows, whatever the mode, tables, sampling and restarts."""
    for name, file in _ordinary_files(photo):
        if name in ("jpeg", "cmyk", "12 bits", "lossless jpeg"):
            spare = [r for r in regions(places.insert(file, -2, b"x")) if r.role == "unexplained"]
            assert [(r.start, bytes(r.content)) for r in spare] == [(len(file) - 2, b"x")]


def test_a_jpeg_whose_header_hides_rows_is_flagged(photo):
    file = jpeg(photo)
    at = file.index(b"\xff\xc0") + 5
    (found,) = findings(file[:at] + struct.pack(">H", 32) + file[at + 2 :])
    assert "rows beyond the stated height" in found.detail


def test_bmp_runs_end_at_their_mark():
    runs = b"\4\1\0\0\0\4\1\0\1\0\0\1"
    file = struct.pack("<2sI4xIIiiHHI12xI4x8x", b"BM", 74, 62, 40, 4, 2, 1, 8, 1, 2) + runs
    assert is_ordinary(file)
    assert findings(file + RANDOM)[0].data == RANDOM


def test_a_tiff_that_was_edited_in_place_keeps_its_old_directory(photo):
    file = tiff(photo)
    directory = file[8 : 14 + 12 * file[8]]
    edited = file[:4] + struct.pack("<I", len(file) + 1) + file[8:] + b"\0" + directory
    assert is_ordinary(edited)


def test_what_a_phone_declares_after_a_jpeg_is_no_finding_but_more_is(photo):
    video = struct.pack(">I4s8sI4s", 16, b"ftyp", b"mp42", 2056, b"mdat") + RANDOM
    motion, multiple = (
        jpeg(photo, xmp=b'GCamera:MotionPhoto="1"'),
        jpeg(photo, segment(0xE2, b"MPF\0")),
    )
    note = b"\0\0\1\x0a\x0e\0\0\0Image_UTC_Data1700000000000"
    index = b"SEFH" + struct.pack("<II4xII", 107, 1, len(note), len(note))
    samsung = jpeg(photo) + note + index + struct.pack("<I", len(index)) + b"SEFT"
    for file in (motion + video, multiple + jpeg(photo), samsung):
        assert is_ordinary(file)
        assert [found.data for found in findings(file + ZIP)] == [ZIP]
    assert findings(jpeg(photo) + video) and findings(jpeg(photo) * 2)
    assert findings(multiple + PLACES["jpeg: comment"](photo, ZIP))[0].data == ZIP


def test_a_few_stray_bytes_are_a_doubt_unless_they_are_text_or_add_up(photo):
    stray = png(photo, chunk(b"abCd", RANDOM[:12]))
    assert not findings(stray)
    assert "abCd" in doubts(stray)[0]
    assert findings(png(photo, chunk(b"abCd", b"meet at nine")))[0].kind == "text"
    pieces = b"".join(chunk(b"abCd", RANDOM[at : at + 16]) for at in range(0, 2048, 16))
    assert [found.data for found in findings(png(photo, pieces))] == [RANDOM]
    assert findings(png(photo) + b"hello")[0].size == 5


def test_a_file_that_cannot_be_decoded_is_still_searched(photo):
    for write in ORDINARY.values():
        file = write(photo)
        assert not findings(file[: len(file) * 2 // 3])
    inspection = inspect(png(photo)[:500] + ZIP)
    assert inspection.failure
    assert inspection.findings["structure"][0].data == ZIP


def test_bombs_and_loops_end_in_a_doubt_or_a_bounded_finding(photo):
    packer = zlib.compressobj(1)
    bomb = b"".join(packer.compress(bytes(10**6)) for _ in range(80)) + packer.flush()
    assert "past the limit" in doubts(png(photo, chunk(b"zTXt", b"a\0\0" + bomb)))[0]
    tags = [struct.pack("<HHII", 40000 + n, 7, 10**6 - n, 8) for n in range(5000)]
    overlapping = b"II*\0\x08\0\0\0" + struct.pack("<H", 5000) + b"".join(tags) + b"\x08\0\0\0"
    assert sum(len(region.content) for region in regions(overlapping + bytes(10**6))) < 2e8


def test_damaged_files_raise_nothing_and_every_byte_keeps_a_region(photo):
    small = photo[:48, :56].copy()
    files = [place(small, ZIP) for place in PLACES.values()]
    for data in checks_fuzz.cases(files, 3000):
        checks_fuzz.check_unguarded(data)


def test_decoders_print_nothing_about_extra_bytes(photo, capfd):
    for name in ("jpeg: stuffed into the scan", "png: extra rows", "png: after the stream"):
        assert inspect(PLACES[name](photo, ZIP)).failure is None
    assert capfd.readouterr() == ("", "")


@needs_data
def test_no_public_test_file_or_cameras_file_is_flagged():
    paths = [
        path for name in ("formats", "cameras", "clinical/val") for path in find_images(DATA / name)
    ]
    assert len(paths) > 100
    assert [path.name for path in paths if findings(path.read_bytes())] == []


def test_a_zip_in_the_place_of_pixels_is_found(photo):
    file = ORDINARY["dicom"](photo)
    assert [found.data for found in findings(file[:5000] + ZIP + file[5000 + len(ZIP) :])] == [ZIP]


def test_tables_and_frames_that_no_decoder_uses_are_found(photo):
    tables = b"".join(b"\0" + RANDOM[at : at + 64] for at in range(0, 2048, 64))
    assert "unused end of a segment" in findings(jpeg(photo, segment(0xDB, tables)))[0].detail
    frames = [PIL.Image.fromarray(photo[::-1]), PIL.Image.fromarray(photo[:, ::-1])]
    file = saved(photo, "PNG", save_all=True, append_images=frames)
    fewer = file.replace(chunk(b"acTL", b"\0\0\0\3\0\0\0\0"), chunk(b"acTL", b"\0\0\0\2\0\0\0\0"))
    assert is_ordinary(file)
    assert findings(fewer)[0].size > len(file) / 4


@pytest.mark.parametrize("start", [b"\xff\xe4\x10", b"\xff\xc4\xff", b"\xff\xfe\x09"])
def test_data_that_starts_like_a_jpeg_marker_is_still_found(start, photo):
    data = start + RANDOM
    for name in ("before the end marker", "between scans", "between segments"):
        assert [found.data for found in findings(PLACES[f"jpeg: {name}"](photo, data))] == [data]


def test_a_scan_header_without_tables_is_damage(photo):
    file = jpeg(photo[..., 0].copy())
    at = file.index(b"\xff\xda")
    assert "not valid" in doubts(file[:at] + segment(0xDA, b"\1\1\0\x3f\0") + file[at + 10 :])[0]
