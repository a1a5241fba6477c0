"""Makes the folder that the shipped `spatial` and `jpeg` models train on.

    python -m benchmarks.general_set DATA DATA/general

It holds the three X-ray sources as they are, and each photograph twice: at or near its own size,
and at about half of it, which is as sharp as a picture that was never compressed.
"""

import argparse
import shutil
from pathlib import Path

import PIL.Image

from redjax.io.files import find_images

FILTERS = PIL.Image.BICUBIC, PIL.Image.LANCZOS, PIL.Image.BICUBIC, PIL.Image.BILINEAR


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path)
    parser.add_argument("out", type=Path)
    options = parser.parse_args()
    for split in ("train", "val"):
        for source in ("xray", "xray-bicubic", "xray-native"):
            shutil.copytree(options.data / source / split, options.out / split / source)
        folder = options.out / split / "photos"
        folder.mkdir()
        for number, path in enumerate(find_images(options.data / "photos" / split)):
            if number % 2:
                shutil.copy(path, folder)
            for side in (160,) if number % 2 else (160, 256):
                picture = PIL.Image.open(path).resize((side, side), FILTERS[number // 2 % 4])
                picture.save(folder / f"{path.stem}-{side}.png")


if __name__ == "__main__":
    main()
