"""Hides a text with four public tools. `checks` runs this with the Python that has them.

    python benchmarks/checks_tools.py JOBS.json

JOBS lists [tool, cover, text, output] for each file.
"""

import contextlib
import io
import json
import sys
from pathlib import Path

import PIL.Image
import stepic
from stegano import lsb
from stego_lsb import LSBSteg
from stegpy.lsb import HostElement


def by_stegpy(cover, text, output):
    host = HostElement(cover)
    host.insert_message(text.encode())
    host.save(output)


def rgb(cover):
    return PIL.Image.open(cover).convert("RGB")


# Each at its command's default settings.
TOOLS = {
    "stegano": lambda cover, text, output: lsb.hide(rgb(cover), text).save(output),
    "stepic": lambda cover, text, output: stepic.encode(rgb(cover), text.encode()).save(output),
    "stego-lsb": lambda cover, text, output: LSBSteg.hide_message_in_image(
        rgb(cover), text.encode(), 2
    ).save(output),
    "stegpy": by_stegpy,
}

if __name__ == "__main__":
    with contextlib.redirect_stdout(io.StringIO()):
        for tool, *arguments in json.loads(Path(sys.argv[1]).read_text()):
            TOOLS[tool](*arguments)
