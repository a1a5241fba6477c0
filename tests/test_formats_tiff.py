import io
import struct

import imagecodecs
import numpy as np
import PIL.Image
import pytest
import tifffile

from redjax.io import formats
from redjax.io.image import ImageError
from tests.files import noise, peak_bytes, rewritten

# The tags whose values say where things lie, and so change when those move.
PLACES = {273, 279, 324, 325, 330}


def written(pixels, **options):
    output = io.BytesIO()
    tifffile.imwrite(output, pixels, **options)
    return output.getvalue()


def tags(data):
    with tifffile.TiffFile(io.BytesIO(data)) as file:
        pages = [each for page in file.pages for each in (page, *(page.pages or ()))]
        return [
            {tag.code: tag.count if tag.code in PLACES else tag.value for tag in page.tags}
            for page in pages
        ]


def with_tags(data, **values):
    with tifffile.TiffFile(output := io.BytesIO(data)) as file:
        for page in list(file.pages):
            for name, value in values.items():
                page.tags[name].overwrite(value)
    return output.getvalue()


@pytest.mark.parametrize(
    "options",
    [
        {},
        {"imagej": True, "truncate": True},
        {"truncate": True},
        {"volumetric": True},
        {"volumetric": True, "tile": (2, 16, 16), "compression": "zlib"},
    ],
    ids=str,
)
def test_every_frame_of_a_stack_is_read_and_written(options):
    stack = noise((5, 20, 37), 16)
    cover = written(stack, photometric="minisblack", **options)
    np.testing.assert_array_equal(formats.decode(cover).frames, stack[..., None])
    stego = rewritten(cover, stack[::-1, ..., None])
    np.testing.assert_array_equal(tifffile.imread(io.BytesIO(stego)), stack[::-1])
    assert tags(stego) == tags(cover)


def test_a_metamorph_stack_gives_every_plane():
    stack = noise((3, 6, 7), 16)
    # The count of this tag is the number of planes, and each has six numbers.
    tags = [(33628, "2I", 1, (999, 0)), (33629, "I", 18, [1] * 18)]
    data = written(stack[0], extratags=tags, metadata=None) + stack[1:].tobytes()
    data = data.replace(struct.pack("<HHI", 33629, 4, 18), struct.pack("<HHI", 33629, 5, 3))
    np.testing.assert_array_equal(formats.decode(data).frames, stack[..., None])


def test_a_stack_without_all_its_frames_is_cut_short():
    with pytest.raises(ImageError, match="cut short"):
        formats.open_image(written(noise((5, 20, 37), 8), imagej=True, truncate=True)[:-9])


@pytest.mark.parametrize(
    ("compression", "arguments", "lossy"),
    [
        ("webp", {"lossless": True}, False),
        ("webp", {"lossless": False, "level": 80}, True),
        ("lerc", {}, False),
        ("lerc", {"compression": "zstd"}, False),
        ("lerc", {"level": 2}, True),
        ("lerc", {"level": 2, "compression": "deflate", "version": 6}, True),
        ("jpeg2000", {"reversible": True}, False),
        ("jpeg2000", {"reversible": False}, True),
        ("jpeg2000", {"reversible": True, "level": 50}, True),
        ("jpeg", {"lossless": True}, False),
        ("jpeg", {}, True),
        ("png", {}, False),
    ],
    ids=str,
)
def test_loss_is_read_from_the_compressed_data(camera, compression, arguments, lossy):
    pixels = camera[100:228, 200:328, None]
    pixels = np.dstack([pixels, pixels[::-1], pixels[:, ::-1]]) if compression == "webp" else pixels
    cover = written(pixels.squeeze(), compression=compression, compressionargs=arguments)
    image = formats.decode(cover)
    assert image.lossy == lossy == (not np.array_equal(image.frames[0], pixels))
    if not lossy:
        stego = rewritten(cover, [pixels ^ 1])
        np.testing.assert_array_equal(tifffile.imread(io.BytesIO(stego)), pixels.squeeze() ^ 1)


@pytest.mark.parametrize(
    "options",
    [
        {"tile": (16, 16)},
        {"tile": (16, 32), "compression": "lzw", "predictor": True},
        {"rowsperstrip": 7, "compression": "zstd", "planarconfig": "separate"},
        {"rowsperstrip": 7, "compression": "packbits"},
    ],
    ids=str,
)
@pytest.mark.parametrize("kind", [{}, {"bigtiff": True, "byteorder": ">"}], ids=str)
def test_layout_subifds_and_trailer_stay(options, kind):
    def stored(pixels):
        return np.moveaxis(pixels, -1, 0) if "planarconfig" in options else pixels

    frames, output = noise((3, 20, 37, 3), 16) // 4096, io.BytesIO()
    with tifffile.TiffWriter(output, **kind) as writer:
        writer.write(stored(frames[0]), photometric="rgb", subifds=2, datetime=True, **options)
        writer.write(frames[0, ::2, ::2], photometric="rgb", subfiletype=1, compression="zlib")
        for frame in frames[1:]:  # One is a SubIFD of full size, and one the next page.
            writer.write(stored(frame), photometric="rgb", **options)
    cover, fresh = output.getvalue() + b"a trailer", noise(frames.shape, 16)
    np.testing.assert_array_equal(formats.decode(cover).frames, frames)
    stego = rewritten(cover, fresh)
    assert tags(stego) == tags(cover)
    assert stego.endswith(b"a trailer")
    with tifffile.TiffFile(io.BytesIO(stego)) as file:
        first, second = file.pages
        np.testing.assert_array_equal(first.pages[0].asarray(), frames[0, ::2, ::2])
        for page, frame in zip((first, first.pages[1], second), fresh, strict=True):
            np.testing.assert_array_equal(page.asarray(), stored(frame))
            assert page.offset % 2 == 0
    assert rewritten(stego, frames) == cover or "compression" in options


def test_exif_after_the_pixels_stays(camera):
    pixels, output = camera[:40, :50], io.BytesIO()
    PIL.Image.fromarray(pixels).save(output, "TIFF", compression="tiff_lzw", tiffinfo={34664: 0})
    data = output.getvalue() + bytes(output.tell() % 2)
    exif = struct.pack("<HHHIII", 1, 42036, 2, 8, len(data) + 18, 0) + b"a lens\0\0"
    spare = data.index(struct.pack("<H", 34664), int.from_bytes(data[4:8], "little"))
    cover = data[:spare] + struct.pack("<HHII", 34665, 4, 1, len(data)) + data[spare + 12 :] + exif
    fresh = noise(pixels.shape, 8)
    with PIL.Image.open(io.BytesIO(rewritten(cover, [fresh[..., None]]))) as file:
        assert file.getexif().get_ifd(34665)[42036].rstrip("\0") == "a lens"
        np.testing.assert_array_equal(file, fresh)


def test_twelve_packed_bits_stay_packed():
    pixels = noise((6, 7), 12)
    cover = with_tags(written(pixels), BitsPerSample=12)
    np.testing.assert_array_equal(
        tifffile.imread(io.BytesIO(rewritten(cover, [pixels[..., None]]))), pixels
    )


def test_what_would_really_be_decoded_is_refused_first():
    small, large = np.zeros((16, 16, 3), np.uint8), np.zeros((2000, 2000, 3), np.uint8)
    bands = written(np.zeros((1, 1, 400), np.uint8), planarconfig="contig", compression="zlib")
    pages = written(np.zeros((20, 1, 1, 3), np.uint16), compression="zlib")
    files = [
        with_tags(bands, ImageWidth=4096, ImageLength=4096, RowsPerStrip=4096),
        with_tags(pages, ImageWidth=12000, ImageLength=12000, RowsPerStrip=12000),
        with_tags(pages, ImageWidth=6000, ImageLength=6000, RowsPerStrip=6000),
        with_tags(
            written(small, tile=(16, 16), compression="zlib"), TileWidth=2**15, TileLength=2**15
        ),
    ]
    for name in "jpeg", "jpeg2k", "png", "webp", "lerc":
        stream = getattr(imagecodecs, f"{name}_encode")(large)
        compression = name.replace("2k", "2000")
        files.append(
            written(iter([stream]), shape=small.shape, dtype="u1", compression=compression)
        )

    def refuse():
        for data in files:
            with pytest.raises(ImageError, match=r"limit|holds 2,000 x 2,000|2000, 2000"):
                formats.decode(data)

    assert peak_bytes(refuse) < large.nbytes / 4
