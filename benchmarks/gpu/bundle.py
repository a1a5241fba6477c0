"""Packs what an offline GPU machine needs to run benchmarks/gpu/run.py, in at most 60 MB.

    make gpu-bundle DATA=DATA

That machine has x86-64 Linux, Python 3.12, JAX, Flax, optax, Orbax, chex and PyTorch. There:

    tar xf redjax-gpu.tar.gz && cd redjax-gpu && python3 -m benchmarks.gpu.run
"""

import argparse
import json
import re
import subprocess
import sys
import tarfile
import tempfile
import tomllib
from pathlib import Path

ROOT = Path(__file__).parents[2]
LIMIT_MB = 60
_SOURCES = "redjax", "configs", "benchmarks", "tests/test_gpu.py", "pyproject.toml", "LICENSE"
_IMAGES = {"xray/train": 32, "xray/val": 8, "xray/test": 8}
_CREDIT = "NIH Clinical Center, ChestX-ray14 (Wang et al., CVPR 2017), resized to 256 px.\n"
# That machine has these, or they come with those that it has.
_PRESENT = {"jax", "flax", "optax", "orbax-checkpoint", "chex", "numpy", "scipy", "networkx"}
_PRESENT |= {
    "tensorstore",
    "psutil",
    "protobuf",
    "pyyaml",
    "rich",
    "pygments",
    "setuptools",
    "wheel",
}
# Numba compiles the CPU's kernels, and scikit-learn fits what follows training.
_UNUSED = {"numba", "llvmlite", "scikit-learn"}
_PLATFORMS = "manylinux_2_28", "manylinux_2_27", "manylinux_2_24", "manylinux2014"
# The wheels come to 120 MB. These are their tests, and codecs and modules that no GPU test uses.
_DEAD_WEIGHT = re.compile(
    r"^bin/|/(tests|test_files|sample_data)/|\.(pyx|c|h)$"
    r"|^imagecodecs/_(?!shared|a?png|jpeg8|imcd|zlib)[^/]*\.so$"
    r"|^jpeglib/cjpeglib/cjpeglib_(?!6b|turbo210)[^/]*\.so$"
    r"|^(skimage/(?!_shared)|fontTools/).*\.so$"
    r"|^PIL/_avif.*\.so$"
)


def _name(requirement):
    return re.match(r"[\w.-]+", requirement)[0].lower().replace("_", "-")


def install_packages(site):
    """The other dependencies, and pytest, as built for that machine."""
    pip = [sys.executable, "-m", "pip", "install", "--quiet", "--no-compile", f"--target={site}"]
    pip += ["--only-binary=:all:", "--python-version=3.12"]
    pip += [f"--platform={platform}_x86_64" for platform in _PLATFORMS]
    needs = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]["dependencies"]
    wanted = [need for need in [*needs, "pytest"] if _name(need) not in _PRESENT | _UNUSED]
    report = json.loads(subprocess.check_output([*pip, "--dry-run", "--report=-", *wanted]))
    chosen = ["{name}=={version}".format(**entry["metadata"]) for entry in report["install"]]
    chosen = [pin for pin in chosen if _name(pin) not in _PRESENT]
    subprocess.run([*pip, "--no-deps", *chosen], check=True)


def needed_files(site):
    """All but the dead weight, and the shared libraries that only it links to."""
    files = [path for path in site.rglob("*") if path.is_file()]
    files = {path for path in files if not _DEAD_WEIGHT.search(path.relative_to(site).as_posix())}
    unlinked = {path for path in files if path.parent.name.endswith(".libs")}
    binaries = [path for path in files - unlinked if path.suffix == ".so"]
    while binaries:
        content = binaries.pop().read_bytes()
        linked = {library for library in unlinked if library.name.encode() in content}
        unlinked -= linked
        binaries += linked
    return sorted(files - unlinked)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path, help="A folder that holds xray/.")
    parser.add_argument("-o", "--output", type=Path, default=ROOT / "dist/redjax-gpu.tar.gz")
    options = parser.parse_args()
    tracked = subprocess.check_output(["git", "ls-files", *_SOURCES], cwd=ROOT, text=True)
    members = {name: ROOT / name for name in tracked.splitlines()}
    for folder, count in _IMAGES.items():
        if len(images := sorted((options.data / folder).glob("*.png"))) < count:
            parser.error(f"{options.data / folder} must hold {count} PNG files or more")
        members |= {f"data/{folder}/{path.name}": path for path in images[:count]}
    options.output.parent.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory() as scratch:
        site, credit = Path(scratch, "site"), Path(scratch, "credit")
        install_packages(site)
        credit.write_text(_CREDIT)
        members |= {str(path.relative_to(scratch)): path for path in needed_files(site)}
        with tarfile.open(options.output, "w:gz", compresslevel=6, dereference=True) as bundle:
            for name, path in (members | {"data/CREDIT.txt": credit}).items():
                bundle.add(path, f"redjax-gpu/{name}")
    megabytes = options.output.stat().st_size / 1e6
    print(f"{options.output}: {megabytes:.1f} MB")
    if megabytes > LIMIT_MB:
        sys.exit(f"that is above {LIMIT_MB} MB")


if __name__ == "__main__":
    main()
