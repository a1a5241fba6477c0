"""Makes the folder that the shipped `spatial` and `jpeg` models train on.

    python -m benchmarks.general_set DATA DATA/general [--grain]

It holds the three X-ray sources as they are, and each photograph twice: at or near its own size,
and at about half of it, which is as sharp as a picture that was never compressed. JPEG has
taken the sensor's noise out of all of them, so a model would call that noise a payload. With
--grain, two thirds of the second copies get such noise instead.
"""

import argparse
import shutil
from pathlib import Path

import numpy as np
import PIL.Image
import scipy.ndimage

from redjax.io.files import find_images

FILTERS = PIL.Image.BICUBIC, PIL.Image.LANCZOS, PIL.Image.BICUBIC, PIL.Image.BILINEAR


def grainy(picture, random):
    """With noise of a random strength and coarseness, added before or after scaling."""
    side, method = random.choice([200, 256, 299]), random.choice(FILTERS)
    if random.random() < 0.5:
        picture = picture.resize((side, side), method)
    pixels, blur = np.array(picture), random.uniform(0, 0.7)
    noise = scipy.ndimage.gaussian_filter(random.normal(size=pixels.shape), (blur, blur, 0))
    noise *= np.exp(random.uniform(np.log(0.4), np.log(4))) / noise.std()
    noisy = PIL.Image.fromarray((pixels + noise).round().clip(0, 255).astype(np.uint8))
    return noisy.resize((side, side), method)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path)
    parser.add_argument("out", type=Path)
    parser.add_argument("--grain", action="store_true")
    options, random = parser.parse_args(), np.random.default_rng(0)
    for split in ("train", "val"):
        for source in ("xray", "xray-bicubic", "xray-native"):
            shutil.copytree(options.data / source / split, options.out / split / source)
        folder = options.out / split / "photos"
        folder.mkdir()
        for number, path in enumerate(find_images(options.data / "photos" / split)):
            if number % 2:
                shutil.copy(path, folder)
            picture, method = PIL.Image.open(path), FILTERS[number // 2 % 4]
            if not number % 2:
                picture.resize((256, 256), method).save(folder / f"{path.stem}-256.png")
            if options.grain and number % 3:
                grainy(picture, random).save(folder / f"{path.stem}-grain.png")
            else:
                picture.resize((160, 160), method).save(folder / f"{path.stem}-160.png")


if __name__ == "__main__":
    main()
