"""The headers that common tools write before a message. Each reader gives the message, or None."""

import math
import re
from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from redjax.forensics.content import signatures, text
from redjax.forensics.low_bits import evidence, orders
from redjax.forensics.low_bits.orders import HEAD_BYTES, Order

# A header is looked for in a few orders at one place, or about 2^3 tries: twelve bits fewer than
# a message without one has to show.
_ENOUGH = evidence.ENOUGH - 12
# So much of a message is weighed.
_WEIGHED = 256
_SEVEN_STOPS = int("000000001" * 7 + "0" * 9, 2)


def _is_likely(values: np.ndarray, order: Order, header: float, start: int, message: bytes) -> bool:
    """Whether a header that costs so many bits, and text from `start`, explain the values best."""
    if next(signatures.files_in(message[:HEAD_BYTES], pictures=True), None):
        return True
    if not text.is_text(message):
        return False
    message = message[:_WEIGHED]
    cost = header + min(text.text_bits(message), evidence.repetition_bits(message))
    samples = orders.samples(values, order, start + len(message))
    return evidence.saving(cost, samples, order.bits, len(order.channels), _ENOUGH) > 0


def _length_bits(length: int) -> float:
    """The cost of a length, if short messages are about as likely as long ones."""
    return math.log2(length) + 4


def _body(values: np.ndarray, order: Order, start: int, length: int) -> bytes | None:
    message = orders.read(values, order, start + length)[start:]
    return message if length and len(message) == min(length, orders.MOST_BYTES - start) else None


def _stegano(values: np.ndarray, order: Order, head: bytes) -> bytes | None:
    """The length in decimal digits, and a colon."""
    if not (found := re.match(rb"([1-9]\d{0,8}):", head)):
        return None
    length = int(found[1])
    if not (message := _body(values, order, found.end(), length)):
        return None
    is_wide = length >= 16 and re.fullmatch(rb"(?:[\n -~]\0\0\0)++", message)  # UTF-32
    likely = is_wide or _is_likely(values, order, _length_bits(length), found.end(), message)
    return message if likely else None


def _stegano_red(values: np.ndarray, order: Order, head: bytes) -> bytes | None:
    """The red values are the length, and then the characters."""
    # Neighbouring letters differ by far more than neighbouring pixels mostly do.
    if not head[1 : 1 + head[0]].isascii() or np.abs(np.diff(list(head[1:9]))).mean() < 12:
        return None
    message = _body(values, order, 1, head[0])
    return message if message and _is_likely(values, order, 8 + 12, 1, message) else None


def _stego_lsb(values: np.ndarray, order: Order, head: bytes) -> bytes | None:
    """The length, little-endian, in as many bytes as the picture's capacity in bits takes."""
    start = ((values.size * order.bits).bit_length() + 7) // 8
    length = int.from_bytes(head[:start], "little")
    first = head[start : start + min(length, 4)]
    if not 0 < length <= values.size * order.bits // 8:
        return None
    if not (
        text.is_text(first)
        or first[0] >= 0xC2
        or next(signatures.files_in(head[start:], pictures=True), None)
    ):
        return None
    sample = orders.read(values, order, start + min(length, _WEIGHED))[start:]
    if length > _WEIGHED and (run := text.RUN.match(sample)) and run.end() > _WEIGHED - 4:
        sample = run[0]  # It was cut within a character.
    likely = _is_likely(values, order, _length_bits(length), start, sample)
    return _body(values, order, start, length) if likely else None


def _stegpy(values: np.ndarray, order: Order, head: bytes) -> bytes | None:
    """A signature, the length, and a file's name with its length."""
    if not head.startswith(b"stegv3"):
        return None
    start = 11 + head[10]
    return orders.read(values, order, start + int.from_bytes(head[6:10]))[start:]


def _stepic(values: np.ndarray, order: Order, head: bytes) -> bytes | None:
    """Each byte is followed by one more bit, which is 1 after the last."""
    # It has not ended within seven bytes, and is no flat colour.
    if int.from_bytes(head[:9]) & _SEVEN_STOPS or len(set(head[:9])) < 4:
        return None
    size = _WEIGHED
    while True:
        bits = orders.samples(values, order, size)
        groups = bits[: len(bits) // 9 * 9].reshape(-1, 9)
        if groups[:, 8].any():
            break
        if len(bits) < 8 * size or size > orders.MOST_BYTES:
            return None
        size *= 4
    message = np.packbits(groups[: groups[:, 8].argmax() + 1, :8]).tobytes()
    count = min(len(message), _WEIGHED)
    costs = [8.0 * count]
    if text.is_text(message):
        costs += [text.text_bits(message[:count]), evidence.repetition_bits(message[:count])]
    saved = evidence.saving(
        min(costs) + _length_bits(len(message)), bits[: 9 * count], 1, 3, _ENOUGH
    )
    is_file = next(signatures.files_in(message[:HEAD_BYTES], pictures=True), None)
    return message if saved or is_file else None


class Tool(NamedTuple):
    """A tool, the orders that it may write into so many channels, and the reader of its header."""

    name: str
    orders: Callable[[int], list[Order]]
    read: Callable[[np.ndarray, Order, bytes], bytes | None]


_RGB = (0, 1, 2)
TOOLS = [
    Tool(
        "stegpy",
        lambda count: [
            Order(_RGB if count > 2 else (0,), bits, bits > 1, True) for bits in (1, 2, 4)
        ],
        _stegpy,
    ),
    Tool("stegano", lambda _: [Order(_RGB)], _stegano),
    Tool(
        "stego-lsb",
        lambda count: [Order(tuple(range(count)), bits) for bits in (1, 2, 3, 4, 8)],
        _stego_lsb,
    ),
    Tool("stepic", lambda _: [Order(_RGB)], _stepic),
    Tool("stegano", lambda count: [Order((0,), 8)] * (count > 2), _stegano_red),
]
