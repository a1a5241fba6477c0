import io
import struct
import warnings
import zlib

import numpy as np
import PIL.Image
import png
import pydicom
import pytest
import tifffile
from pydicom import uid

import redjax
from redjax.io import formats
from redjax.io.files import find_images
from redjax.io.image import ImageError
from tests.files import (
    DATA,
    dicom,
    dicom_bytes,
    load,
    needs_data,
    noise,
    png_bytes,
    rewritten,
    save,
    save_dicom,
)


@pytest.mark.parametrize(("channels", "bits"), [(1, 1), (1, 4), (1, 16), (2, 8), (3, 16), (4, 16)])
@pytest.mark.parametrize("interlace", [False, True])
def test_png_gives_the_stored_values(channels, bits, interlace):
    pixels = noise((9, 11, channels), bits)
    image = formats.decode(png_bytes(pixels, bits, interlace=interlace))
    np.testing.assert_array_equal(image.frames, [pixels])
    assert (image.bits, image.channels) == (bits, 3 if channels > 2 else 1)


@pytest.mark.parametrize("channels", [1, 3, 4])
@pytest.mark.parametrize("default_image", [False, True])
def test_an_animated_png_gives_every_frame_and_is_not_rewritten(tmp_path, channels, default_image):
    frames = noise((3, 9, 11, channels), 8)
    first, *rest = (PIL.Image.fromarray(frame.squeeze()) for frame in frames)
    first.save(tmp_path / "a.png", save_all=True, append_images=rest, default_image=default_image)
    image = redjax.read(tmp_path / "a.png")
    np.testing.assert_array_equal(image.frames, frames)
    with pytest.raises(ImageError, match="animation"):
        formats.rewrite((tmp_path / "a.png").read_bytes(), image)


@pytest.mark.parametrize("suffix", ["png", "pgm", "ppm", "tif", "bmp", "webp"])
@pytest.mark.parametrize("mode", ["L", "RGB", "P"])
def test_the_same_grey_pixels_give_one_plane_in_any_lossless_format(tmp_path, camera, suffix, mode):
    path = tmp_path / f"picture.{suffix}"
    picture = PIL.Image.fromarray(camera[:40, :50])
    picture.convert("RGB" if (mode, suffix[-1]) == ("P", "m") else mode).save(path, lossless=True)
    image = redjax.read(path.rename(tmp_path / "misnamed.jpg"))
    np.testing.assert_array_equal(list(image.planes()), [camera[:40, :50]])
    assert not image.lossy


def test_netpbm_is_not_rescaled():
    pixels = noise((4, 5, 3), 10)
    image = formats.decode(b"P6\n# note\n5 4\n1023\n" + pixels.astype(">u2").tobytes())
    np.testing.assert_array_equal(image.frames, [pixels])
    assert image.span == 1023


def test_tiff_pages_and_separate_planes(tmp_path):
    pages = noise((2, 3, 6, 7), 16)
    tifffile.imwrite(
        tmp_path / "a.tif", pages, photometric="rgb", planarconfig="separate", compression="lzw"
    )
    np.testing.assert_array_equal(redjax.read(tmp_path / "a.tif").frames, np.moveaxis(pages, 1, -1))


@pytest.mark.parametrize(
    "syntax", [None, uid.RLELossless, uid.JPEGLSLossless, uid.JPEG2000Lossless]
)
@pytest.mark.parametrize(("bits", "signed"), [(8, False), (12, True), (16, False)])
def test_dicom_gives_stored_values_whatever_its_window(tmp_path, syntax, bits, signed):
    frames = noise((2, 40, 48), bits, signed)
    dataset = dicom(frames, bits, photometric="MONOCHROME1", syntax=syntax)
    dataset.RescaleSlope, dataset.RescaleIntercept, dataset.WindowCenter = 2, -1024, 40
    image = redjax.read(save_dicom(tmp_path / "IM0001", dataset))
    np.testing.assert_array_equal(image.frames, frames[..., None])
    np.testing.assert_array_equal(
        list(image.planes()), frames.astype(int) + signed * 2 ** (bits - 1)
    )
    assert (image.bits, image.patient) == (bits, "p1")


def test_dicom_without_a_preamble():
    frames, output = noise((1, 8, 8), 12), io.BytesIO()
    dataset = dicom(frames)
    del dataset.file_meta
    dataset.save_as(output, implicit_vr=True)
    np.testing.assert_array_equal(formats.decode(output.getvalue()).frames, frames[..., None])


@pytest.mark.parametrize("suffix", ["png", "jpg", "tif", "bmp", "pgm", "webp", "dcm"])
def test_a_truncated_file_is_an_error_that_names_it(tmp_path, camera, suffix):
    path = tmp_path / f"cut.{suffix}"
    save_dicom(path, dicom(camera[None], 8)) if suffix == "dcm" else save(path, camera)
    path.write_bytes(path.read_bytes()[: path.stat().st_size // 2])
    with pytest.raises(ImageError, match=rf"cut\.{suffix}"):
        redjax.read(path)


def test_what_cannot_be_read_says_why(tmp_path):
    huge = bytearray(png_bytes(noise((1, 1, 1), 8), 8))
    huge[16:24] = struct.pack(">II", 50_000, 50_000)
    tifffile.imwrite(tmp_path / "float.tif", np.zeros((4, 4), np.float32))
    floats = (tmp_path / "float.tif").read_bytes()
    for data, cause in {
        b"": "empty",
        b"text": "not a PNG",
        bytes(huge): "limit",
        floats: "floating",
    }.items():
        with pytest.raises(ImageError, match=cause):
            formats.decode(data)


def chunks(data):
    return list(png.Reader(bytes=data).chunks())


def from_chunks(listed):
    png.write_chunks(output := io.BytesIO(), listed)
    return output.getvalue()


@pytest.mark.parametrize(
    ("channels", "bits", "interlace"), [(1, 8, True), (3, 16, True), (4, 8, False)]
)
def test_a_png_keeps_its_interlacing_and_the_chunks_that_are_safe_to_copy(
    channels, bits, interlace
):
    pixels = noise((9, 11, channels), bits)
    header, *rest = chunks(png_bytes(pixels, bits, interlace=interlace, gamma=0.5, chunk_limit=1))
    safe, unsafe = (b"prVt", b"kept"), [(b"prVT", b"a checksum"), (b"iDOT", b"offsets")]
    stego = rewritten(from_chunks([header, safe, *unsafe, *rest]) + b"a trailer", [~pixels])
    np.testing.assert_array_equal(list(png.Reader(bytes=stego).read()[2]), ~pixels.reshape(9, -1))
    others = [chunk for chunk in chunks(stego) if chunk[0] != b"IDAT"]
    assert others == [header, safe, rest[0], rest[-1]]
    assert stego.endswith(b"a trailer")


def test_a_png_keeps_the_filter_of_each_row():
    header, _, end = chunks(png_bytes(noise((10, 7, 3), 8), 8))
    lines = np.column_stack([np.arange(10) % 5, noise((10, 21), 8)]).astype(np.uint8).tobytes()
    cover = from_chunks([header, (b"IDAT", zlib.compress(lines)), end])
    stego = rewritten(cover, formats.decode(cover).frames)
    assert zlib.decompress(chunks(stego)[1][1]) == lines


@pytest.mark.parametrize("bits", [2, 8])
@pytest.mark.parametrize("suffix", ["png", "bmp", "tif"])
def test_a_palette_gives_its_indices_too(tmp_path, suffix, bits):
    indices, colours = noise((9, 11), bits), noise((2**bits, 3), 8)
    picture = PIL.Image.fromarray(indices)
    picture.putpalette(colours.tobytes())
    picture.save(path := tmp_path / f"a.{suffix}")
    np.testing.assert_array_equal(redjax.read(path).indices, [indices])
    np.testing.assert_array_equal(redjax.read(path).frames, [colours[indices]])


def test_netpbm_gives_every_image_and_keeps_its_text():
    data = b"P5 # note\n2 1\n9\n\1\2P2\n1 3 9\n3 # 7\n4\t5\nP5 1 1 9 \6a trailer"
    frames = formats.decode(data).frames
    assert [frame.ravel().tolist() for frame in frames] == [[1, 2], [3, 4, 5], [6]]
    fresh = b"P5 # note\n2 1\n9\n\2\3P2\n1 3 9\n4 # 7\n5\t6\nP5 1 1 9 \7a trailer"
    assert rewritten(data, [frame + 1 for frame in frames]) == fresh


@pytest.mark.parametrize(("suffix", "channels"), [("bmp", 1), ("bmp", 3), ("webp", 3), ("webp", 4)])
def test_bmp_and_webp_keep_all_but_their_pixels(tmp_path, suffix, channels):
    pixels = noise((9, 11, channels), 8)
    options = {"lossless": True, "exact": True, "dpi": (300, 300), "xmp": b"<kept/>"}
    cover, expected = (
        save(tmp_path / f"a.{suffix}", x.squeeze(), **options).read_bytes() + b"a trailer"
        for x in (pixels, pixels // 2)
    )
    assert rewritten(cover, [pixels // 2]) == expected


def test_a_run_length_coded_bmp_stays_so(tmp_path):
    plain = bytearray(save(tmp_path / "a.bmp", np.zeros((2, 300), np.uint8)).read_bytes()[:1078])
    runs = 2 * b"\xff\7\x2d\7\0\0" + b"\0\1"
    struct.pack_into("<II", plain, 30, 1, len(runs))
    pixels = np.repeat([[1, 2], [3, 3]], 150, 1).astype(np.uint8)
    with PIL.Image.open(io.BytesIO(rewritten(bytes(plain) + runs, [pixels[..., None]]))) as file:
        np.testing.assert_array_equal(file, pixels)
        assert file.info["compression"] == 1


def test_decoders_keep_their_complaints_to_themselves(capfd, caplog):
    header, *rest = chunks(png_bytes(noise((9, 11, 1), 8), 8))
    short = from_chunks([(b"IHDR", header[1][:7] + b"\5" + header[1][8:]), *rest])
    dataset = dicom(noise((1, 8, 8), 12), patient="12345678")
    dataset.SpecificCharacterSet = "ISO_IR 100"
    misspelt = dicom_bytes(dataset).replace(b"ISO_IR 100", b"ISO_XX 100")
    tifffile.imwrite(output := io.BytesIO(), noise((8, 8), 8), software="some writer")
    bad_type = output.getvalue().replace(b"\x31\x01\x02\x00", b"\x31\x01\x63\x00")
    with warnings.catch_warnings(record=True) as heard:
        warnings.simplefilter("always")
        assert [len(formats.decode(data).frames) for data in (short, misspelt, bad_type)] == [1] * 3
        warnings.warn("from the caller", stacklevel=1)
    assert [str(warning.message) for warning in heard] == ["from the caller"]
    assert (capfd.readouterr().err, caplog.text) == ("", "")


def test_a_link_that_leads_nowhere_is_reported(tmp_path, camera):
    good = save(tmp_path / "good.png", camera[:8, :8])
    (tmp_path / "loop").symlink_to("loop")
    (tmp_path / "share").symlink_to(tmp_path / "unmounted")
    failures = []
    assert list(find_images(tmp_path, failures.append)) == [good]
    assert [each.filename for each in failures] == [str(tmp_path / "loop"), str(tmp_path / "share")]
    assert "unmounted" in failures[1].strerror
    with pytest.raises(OSError, match="link to loop"):
        list(find_images(tmp_path))


def independently_decoded(path):
    if path.suffix == ".png":
        w, h, rows, info = png.Reader(bytes=path.read_bytes()).read()
        values = np.array(list(rows))
        indexed = info["planes"] == 1 and not info["greyscale"]
        return np.array(info["palette"])[values] if indexed else values.reshape(h, w, -1)
    if path.suffix == ".jpg":
        return load(path)
    if path.name.startswith("liver"):  # pydicom reads only this copy of the same three masks.
        masks = pydicom.pixels.pixel_array(path.with_name("liver_j2k.dcm"))
        return masks[:, :510, :510] if "nonbyte" in path.name else masks
    return pydicom.pixels.pixel_array(path, raw=True)


@needs_data
@pytest.mark.filterwarnings("ignore::UserWarning")
def test_public_test_files_match_independent_decoders():
    import libjpeg

    paths = sorted((DATA / "formats").glob("*/*"))
    assert len(paths) > 100
    for path in paths:
        if "float" in path.name:
            with pytest.raises(ImageError, match="floating-point"):
                redjax.read(path)
            continue
        ours = np.array(redjax.read(path).frames)
        if path.name == "testorig12.jpg":  # Two lossy decoders upsample colour differently.
            assert np.abs(ours[0] - libjpeg.decode(path, colour_transform=1).astype(int)).mean() < 4
            continue
        theirs = independently_decoded(path)
        ours = ours[..., : theirs.shape[-1]] if path.suffix == ".png" else ours
        np.testing.assert_array_equal(ours.ravel(), theirs.ravel(), path.name)
