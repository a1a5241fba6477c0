import io
import itertools
import struct

import imagecodecs
import jpeglib
import libjpeg
import numpy as np
import PIL.Image
import pytest
from hypothesis import given
from hypothesis import strategies as st

from redjax.data import samples
from redjax.io import formats, jpeg
from redjax.io.image import ImageError, UnsupportedError
from redjax.io.jpeg import packets
from tests.files import DATA, needs_data, rewritten

END = b"\xff\xd9"
KINDS = {
    "baseline": {},
    "optimised 4:4:4": {"optimize": True, "subsampling": 0},
    "restarts": {"restart_marker_blocks": 3, "subsampling": 1},
    "progressive": {"progressive": True},
    "progressive with restarts": {"progressive": True, "restart_marker_rows": 1},
    "RGB": {"keep_rgb": True},
}


@pytest.fixture(scope="module")
def photo():
    return samples.picture("chelsea.png", colour=True)[100:175, 100:185].copy()


def saved(pixels, format="JPEG", **options):
    output = io.BytesIO()
    PIL.Image.fromarray(pixels).save(output, format, **options)
    return output.getvalue()


def coefficients(data):
    return [component.coefficients for component in jpeg.components(data)]


def changed(data, count=None, seed=0):
    random = np.random.default_rng(seed)
    planes = coefficients(data)[:count]
    return [x + random.choice([0, 1, -1], x.shape, p=[0.9, 0.05, 0.05]) for x in planes]


def headers(data, but=()):
    return [data[place] for marker, place in jpeg.segments(data) if marker not in but]


@pytest.mark.parametrize("kind", KINDS)
def test_a_stego_jpeg_differs_only_in_its_coded_coefficients(photo, kind):
    cover = saved(photo, comment="kept", **KINDS[kind]) + b"a trailer"
    assert jpeg.with_coefficients(cover, coefficients(cover)) == cover
    planes = changed(cover, 1)
    stego = jpeg.with_coefficients(cover, planes)
    for ours, expected in zip(coefficients(stego), planes + coefficients(cover)[1:], strict=True):
        np.testing.assert_array_equal(ours, expected)
    fitted_tables = [0xC4] if {"optimize", "progressive"} & KINDS[kind].keys() else []
    assert headers(stego, fitted_tables) == headers(cover, fitted_tables)
    assert stego.endswith(END + b"a trailer")
    # Another decoder than libjpeg, which rounds and upsamples in its own way.
    theirs = libjpeg.decode(stego, colour_transform=int(kind != "RGB"))
    assert np.abs(theirs - formats.decode(stego).frames[0].astype(int)).mean() < 2


@given(
    st.integers(1, 70),
    st.integers(1, 70),
    st.sampled_from(list(KINDS.values())),
    st.sampled_from([5, 75, 100]),
    st.booleans(),
)
def test_new_coefficients_give_the_very_file_that_libjpeg_writes(h, w, kind, quality, grey):
    noise = np.random.default_rng(h).normal(128, w, (2, h, w, 3)).clip(0, 255).astype(np.uint8)
    first, second = (saved(x[..., 0] if grey else x, quality=quality, **kind) for x in noise)
    assert jpeg.with_coefficients(first, coefficients(second)) == second


def test_long_runs_of_empty_blocks_are_cut_where_libjpeg_cuts_them():
    flat = np.zeros((1456, 1456), np.uint8)
    stripes = flat.copy()
    stripes[-64:, ::8] = 200
    first, second = (saved(x, progressive=True) for x in (flat, stripes))
    assert jpeg.with_coefficients(first, coefficients(second)) == second
    assert jpeg.with_coefficients(second, coefficients(first)) == first


def test_rgb_without_an_adobe_marker_keeps_its_colours(photo):
    cover = saved(photo, keep_rgb=True, quality=100)
    (adobe,) = (place for marker, place in jpeg.segments(cover) if marker == 0xEE)
    cover = cover[: adobe.start] + cover[adobe.stop :]
    stego = np.array(PIL.Image.open(io.BytesIO(jpeg.with_coefficients(cover, changed(cover)))))
    assert np.abs(stego.astype(int) - photo).max() < 6


def test_further_pictures_are_still_found_by_their_offsets(photo):
    cover = saved(photo, "MPO", save_all=True, append_images=[PIL.Image.fromarray(photo[::-1])])
    stego = jpeg.with_coefficients(cover, changed(cover))
    before, after = (PIL.Image.open(io.BytesIO(data)) for data in (cover, stego))
    assert after.mpinfo[0xB002][0]["Size"] == stego.index(END + b"\xff\xd8") + 2
    assert len(stego) != len(cover)
    for file in before, after:
        file.seek(1)
    np.testing.assert_array_equal(after, before)


def test_exif_still_points_to_a_preview_after_the_image(photo):
    def with_pointer(offset):
        directory = struct.pack("<IHHHIII", 8, 1, 513, 4, 1, offset, 0)
        return saved(photo, exif=b"Exif\0\0II*\0" + directory)

    base, preview = with_pointer(0).index(b"II*\0"), saved(photo[:8])
    cover = with_pointer(len(with_pointer(0)) - base) + preview
    stego = jpeg.with_coefficients(cover, changed(cover))
    assert stego[base + PIL.Image.open(io.BytesIO(stego)).getexif()[513] :] == preview


def test_what_lies_between_the_last_block_and_the_end_marker_stays(photo, capfd):
    cover = saved(photo)[:-2] + 50 * b"slack" + END
    assert jpeg.with_coefficients(cover, changed(cover)).endswith(50 * b"slack" + END)
    assert capfd.readouterr().err == ""


def test_arithmetic_coding_stays(photo, tmp_path):
    (path := tmp_path / "a.jpg").write_bytes(saved(photo))
    with jpeglib.version("turbo210"):
        jpeglib.read_dct(str(path)).write_dct(str(path), flags=["+ARITH_CODE"])
    cover = path.read_bytes()
    stego = jpeg.with_coefficients(cover, changed(cover))
    assert 0xC9 in dict(jpeg.segments(stego))
    assert headers(stego) == headers(cover)


@pytest.mark.parametrize("kind", ["baseline", "restarts", "progressive"])
@pytest.mark.parametrize(
    "trailer",
    [b"", bytes(300), b"\xff" * 300, b"\0\0\x01\nImage_UTC_Data1SEFH\xff\xe1\0\x04SEFT", None],
    ids=["nothing", "zeros", "ones", "notes", "picture"],
)
def test_a_complete_jpeg_needs_no_end_marker(photo, kind, trailer):
    whole = saved(photo, **KINDS[kind])
    trailer = saved(photo[:8]) if trailer is None else trailer
    cover = whole[:-2] + trailer
    np.testing.assert_array_equal(formats.decode(cover).frames, formats.decode(whole).frames)
    planes = changed(cover)
    expected = jpeg.with_coefficients(whole, planes)[:-2] + trailer
    assert jpeg.with_coefficients(cover, planes) == expected


@pytest.mark.parametrize("kind", ["baseline", "restarts", "progressive"])
def test_a_jpeg_that_lacks_blocks_or_scans_is_cut_short(photo, kind):
    whole = saved(photo, **KINDS[kind])
    boundary = whole.rindex(b"\xff\xd1" if kind == "restarts" else b"\xff\xc4")
    for end, padding in itertools.product([boundary, -20, -400], [b"", bytes(5000)]):
        with pytest.raises(ImageError, match="cut short"):
            formats.open_image(whole[:end] + padding)


def test_the_cause_of_damage_is_in_the_error_and_not_on_the_terminal(photo, capfd):
    cover = bytearray(saved(photo))
    cover[cover.index(b"\xff\xda") + 6] = 0x33  # A Huffman table that does not exist.
    with pytest.raises(ImageError, match=r"damaged \(Huffman table 0x03 was not defined\)"):
        jpeg.components(bytes(cover))
    assert capfd.readouterr().err == ""


def test_damaged_data_is_not_written_again(photo):
    cover = saved(photo)[:-400] + END
    with pytest.raises(ImageError, match="damaged"):
        jpeg.with_coefficients(cover, coefficients(cover))


@pytest.mark.parametrize(("predictor", "bits"), [(n, 4 * (2 + n % 3)) for n in range(1, 8)])
def test_a_lossless_jpeg_is_pixels_and_keeps_its_predictor(predictor, bits):
    shape, dtype = (2, 20, 30, 3 if predictor == 4 else 1), np.uint8 if bits == 8 else np.uint16
    pixels = np.random.default_rng(0).integers(0, 2**bits, shape, dtype)
    first, second = (
        imagecodecs.jpeg8_encode(x, lossless=True, predictor=predictor, bitspersample=bits)
        for x in pixels
    )
    image = formats.decode(first)
    assert (image.format, image.lossy, image.bits) == ("lossless jpeg", False, bits)
    np.testing.assert_array_equal(image.frames, pixels[:1])
    assert rewritten(first, pixels[1:]) == second
    with pytest.raises(UnsupportedError, match="no DCT"):
        jpeg.components(first)


@pytest.mark.parametrize("progression", ["LRCP", "RLCP", "RPCL", "PCRL", "CPRL"])
@pytest.mark.parametrize(
    "options",
    [
        {},
        {"tile_size": (37, 40), "offset": (5, 3), "tile_offset": (2, 1), "num_resolutions": 3},
        {"precinct_size": (32, 64), "codeblock_size": (8, 4), "num_resolutions": 3, "plt": True},
    ],
    ids=["plain", "tiles", "precincts"],
)
def test_a_reversible_jpeg_2000_is_whole_only_with_every_pass(photo, progression, options):
    def coded(*ratios):
        return saved(photo, "JPEG2000", progression=progression, quality_layers=ratios, **options)

    whole = coded(0)
    cut = coded(20, photo.size / len(whole) / 0.97)
    assert (imagecodecs.jpeg2k_decode(cut) != imagecodecs.jpeg2k_decode(whole)).any()
    assert [packets.is_whole(each) for each in (whole, coded(20, 5, 0), cut)] == [True, True, False]


@needs_data
def test_cameras_files_are_written_back_byte_for_byte():
    paths = [*(DATA / "cameras").iterdir(), *(DATA / "formats/jpeg").iterdir()]
    small = [p for p in paths if p.stat().st_size < 150_000 and p.name != "testorig12.jpg"]
    assert len(small) > 15
    for path in small:
        data = path.read_bytes()
        assert jpeg.with_coefficients(data, coefficients(data)) == data, path.name
