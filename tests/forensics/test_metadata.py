import base64
import bz2
import gzip
import io
import lzma
import struct
import tarfile
import zlib

import numpy as np
import PIL.ImageCms
import pytest

from benchmarks import checks_places as places
from benchmarks.checks_places import chunk, data_set, dicom, exif, jpeg, png, saved, segment, xmp
from tests.forensics.looking import doubts, findings, is_ordinary

ZIP, RANDOM = places.small_zip(), places.random_block()
PROSE = b"The quick brown fox jumps over the lazy dog. "


def _tar():
    output = io.BytesIO()
    with tarfile.open(fileobj=output, mode="w") as archive:
        archive.addfile(tarfile.TarInfo("empty"))
    return output.getvalue()


# Headers with nothing behind them, and harmless text.
FILES = {
    "tar": ("archive", _tar()),
    "gzip": ("archive", gzip.compress(PROSE)),
    "xz": ("archive", lzma.compress(PROSE)),
    "bzip2": ("archive", bz2.compress(PROSE)),
    "Windows": ("program", b"MZ".ljust(128, b"\0") + b"PE\0\0\x64\x86"),
    "ELF": ("program", b"\x7fELF\2\1\1".ljust(64, b"\0")),
    "script": ("script", b"#!/bin/sh\necho hello to the reader\n"),
    "PHP": ("script", b"<?php echo 'hello to the reader'; ?>"),
    "PDF": ("document", b"%PDF-1.4\n1 0 obj null endobj\n%%EOF\n"),
}


@pytest.mark.parametrize("name", FILES)
def test_a_file_in_a_comment_is_named_also_after_words_and_in_base64(name, photo):
    kind, file = FILES[name]
    for comment in (file, PROSE + file, PROSE + b"x" + base64.b64encode(file)):
        (found,) = findings(jpeg(photo, comment=comment))
        assert (found.kind, found.data) == (kind, file)
        assert name in found.detail


def test_a_value_that_fills_several_segments_is_joined(photo):
    block = places.random_block(size=100_000)
    file = jpeg(photo, segment(0xFE, block[:65533]), segment(0xFE, block[65533:]))
    assert [found.data for found in findings(file)] == [block]


def _maker(data, creator="SIEMENS CSA HEADER"):
    return (0x00290010, "LO", creator), (0x00291010, "OB", data)


def _with_thumbnail(picture):
    tags = struct.pack("<HHHIIHHII4x", 2, 513, 4, 1, 44, 514, 4, 1, len(picture))
    return b"Exif\0\0II*\0\x08\0\0\0\0\0\x0e\0\0\0" + tags + picture


def test_what_devices_write_is_not_flagged_but_an_archive_in_it_is(photo):
    writers = {
        "maker note": lambda d: jpeg(photo, exif=exif(0x927C, d, 0x8769)),
        "credentials": lambda d: jpeg(photo, segment(0xEB, b"JP\0\1\0\0\0\1\0\0\0\0jumb" + d)),
        "credentials in PNG": lambda d: png(photo, chunk(b"caBX", d)),
        "depth map": lambda d: jpeg(photo, xmp=xmp(d, b"GDepth:Data")),
        "maker's block": lambda d: dicom(data_set(photo), *_maker(d)),
        "compressed protocol": lambda d: dicom(
            data_set(photo), *_maker(b"size" + gzip.compress(d))
        ),
        "look-up table": lambda d: dicom(data_set(photo), (0x00281201, "OW", d)),
    }
    for name, write in writers.items():
        assert is_ordinary(write(RANDOM)), name
        assert [found.kind for found in findings(write(ZIP))] == ["archive"], name


def test_previews_profiles_tables_and_captions_are_not_flagged(photo):
    preview = saved(np.tile(photo, (2, 2, 1)), "JPEG", quality=95, optimize=True)
    profile = PIL.ImageCms.ImageCmsProfile(PIL.ImageCms.createProfile("sRGB")).tobytes()
    numbers = np.random.default_rng(0).normal(size=2000)
    raw = b"\nexif\n%8d\n%s\n" % (len(preview), _with_thumbnail(preview).hex().encode())
    files = [
        jpeg(photo, exif=_with_thumbnail(preview)),
        jpeg(photo, xmp=xmp(preview, b"xmpGImg:image")),
        jpeg(photo, segment(0xED, b"Photoshop 3.0\08BIM\4\x0c" + preview)),
        jpeg(photo, segment(0xE5, bytes(range(256)) * 9), exif=exif(271, "A maker")),
        jpeg(photo, comment=PROSE * 40 + b"MZ is a word, and so are PK, #! and %PDF"),
        png(photo, chunk(b"zTXt", b"Raw profile type exif\0\0" + zlib.compress(raw))),
        png(photo, chunk(b"tEXt", b'workflow\0{"a": "%s"}' % (PROSE * 300))),
        *(saved(photo, format, icc_profile=profile) for format in ("JPEG", "PNG", "TIFF", "WEBP")),
        *(dicom(data_set(photo), *_maker(numbers.astype(t).tobytes(), "OURS")) for t in "fd"),
    ]
    assert [number for number, file in enumerate(files) if not is_ordinary(file)] == []
    assert findings(jpeg(photo, exif=_with_thumbnail(preview + RANDOM)))[0].data == RANDOM
    assert findings(jpeg(photo, icc_profile=profile + RANDOM))[0].data == RANDOM
    assert findings(jpeg(photo, comment=preview))[0].data == preview


def test_a_long_text_is_left_to_a_person(photo):
    file = dicom(data_set(photo), *_maker(PROSE * 200, "NOTES"))
    assert not findings(file)
    assert "long text" in doubts(file)[0]


@pytest.mark.parametrize("start", [b"MZ\x90", b"\x7fELF", b"#!", b"II*\0\x08"])
def test_a_dicom_preamble_may_start_a_tiff_but_not_a_program(start, photo):
    dataset = data_set(photo)
    dataset.preamble = start.ljust(128, b"\0")
    assert len(findings(dicom(dataset))) == (not start.startswith(b"II"))


def test_no_detail_quotes_a_file(photo):
    file = png(photo, chunk(b"tEXt", b"Jane Roe\0" + RANDOM)) + b"Jane Roe, born 1970"
    assert [("Jane" in found.detail, found.kind) for found in findings(file)] == [
        (False, "text"),
        (False, "random"),
    ]
