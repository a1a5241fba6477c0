"""Readable text, and how many bits it takes to write down."""

import functools
import re

import numpy as np

# One printable character in UTF-8.
CHARACTER = (
    rb"(?:[\t\n\r -~]|[\xc2-\xdf][\x80-\xbf]|\xe0[\xa0-\xbf][\x80-\xbf]"
    rb"|(?:[\xe1-\xef]|\xf0\x9f)[\x80-\xbf]{2})"
)
RUN = re.compile(CHARACTER + rb"*+")

_LETTERS = b"etaoinsrhldcumfpgwybvkxjqz"
_PUNCTUATION = b".,'-\n:!?\"/_"
# The kinds of byte: small letters, capitals, digits, the space, common and other punctuation, and
# the first and the further bytes of other characters.
_KINDS = [
    _LETTERS,
    _LETTERS.upper(),
    b"0123456789",
    b" ",
    _PUNCTUATION,
    bytes(
        sorted(
            set(b"\t\r" + bytes(range(33, 127)))
            - {*_PUNCTUATION, *_LETTERS, *_LETTERS.upper(), *b"0123456789"}
        )
    ),
    bytes(range(0xC2, 0xF1)),
    bytes(range(0x80, 0xC0)),
]
# About how often, in percent, each kind follows each other. Rough figures do no harm: a poorer
# model of text finds less evidence, and never more false alarms.
_FOLLOWS = [
    [73, 1, 1, 18, 5, 1, 1, 0],
    [35, 45, 2, 12, 4, 1, 1, 0],
    [8, 5, 55, 15, 14, 3, 0, 0],
    [62, 18, 6, 2, 2, 2, 8, 0],
    [20, 12, 12, 42, 10, 2, 2, 0],
    [35, 15, 15, 15, 10, 9, 1, 0],
    [0, 0, 0, 0, 0, 0, 0, 100],
    [5, 1, 1, 10, 3, 1, 49, 30],
]
# Any of the 98 printable ASCII characters, as in a password or base64.
_FLAT_BITS = np.log2(98)


def is_text(data: bytes) -> bool:
    return bool(data) and RUN.fullmatch(data) is not None


@functools.cache
def _pair_bits() -> np.ndarray:
    """The cost [previous, next] of each byte after each other."""
    kinds, shares = np.zeros(256, int), np.full(256, 1e-6)
    for number, members in enumerate(_KINDS):
        # Letters are listed from common to rare, and their frequencies fall about geometrically.
        weights = 0.88 ** (np.arange(len(members)) * (number < 2))
        kinds[list(members)], shares[list(members)] = number, weights / weights.sum()
    follows = np.array(_FOLLOWS)[np.ix_(kinds, kinds)] / 100 + 1e-6
    return -np.log2(follows * shares[None])


def text_bits(data: bytes) -> float:
    """How many bits `data` takes as prose, or else as any ASCII characters."""
    values = np.frombuffer(b" " + data, np.uint8)
    prose = float(_pair_bits()[values[:-1], values[1:]].sum())
    return min(prose, len(data) * _FLAT_BITS) if data.isascii() else prose
