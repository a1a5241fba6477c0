"""Text, files and tools' headers in the first low bits of a frame, in any of the usual orders."""

import itertools
import re
from collections.abc import Iterator

import numpy as np

from redjax.forensics.content import signatures, text
from redjax.forensics.content.describe import describe
from redjax.forensics.findings import Finding, Frame, Outcomes
from redjax.forensics.low_bits import orders
from redjax.forensics.low_bits.evidence import ENOUGH, saving
from redjax.forensics.low_bits.orders import HEAD_BYTES, Order
from redjax.forensics.low_bits.tools import TOOLS

# No shorter text can show `ENOUGH`, as a character saves about three bits.
_SHORTEST_TEXT = 12
# Dithering and other regular patterns spell a few characters over and over.
_FEWEST_DIFFERENT = 8
# A length, or another short header, may stand before a file.
_LONGEST_HEADER = 8
_TEXT = re.compile(text.CHARACTER + rb"{6,}+")
# Whether a byte can follow another in text, by the two as a little-endian number.
_PRINTABLE = np.array([text.is_text(bytes([value])) for value in range(256)])
_STARTS, _CONTINUES = (np.isin(np.arange(256), range(*ends)) for ends in ((194, 241), (128, 192)))
_CAN_FOLLOW = (
    np.outer(_PRINTABLE | _STARTS, _PRINTABLE | _CONTINUES)
    | np.outer(_CONTINUES, _STARTS | _CONTINUES)
).ravel()
# The order of a block's coefficients in a JPEG file.
_ZIGZAG = sorted(
    range(64), key=lambda n: (n // 8 + n % 8, n % 8 if (n // 8 + n % 8) % 2 == 0 else n // 8)
)
# A message's order, the tool that wrote it if that shows, and its bytes.
_Message = tuple[Order, str, bytes]


def _stated_length(header: bytes, most: int) -> int | None:
    """The length that the bytes before a message give, if it is from half of `most` to `most`."""
    lengths = (
        int.from_bytes(header),
        int.from_bytes(header, "little"),
        int.from_bytes(header) // 8,
    )
    return next((length for length in lengths if most / 2 < length <= most), None)


def _by_tools(values: np.ndarray, numbers: dict[Order, int], heads: bytes) -> Iterator[_Message]:
    for tool in TOOLS:
        for order in tool.orders(values.shape[2]):
            if (number := numbers.get(order)) is not None:
                head = heads[number * HEAD_BYTES : (number + 1) * HEAD_BYTES]
                if (message := tool.read(values, order, head)) is not None:
                    yield order, tool.name, message


def _files(values: np.ndarray, listed: list[Order], heads: bytes) -> Iterator[_Message]:
    def near_a_start(at: int) -> bool:
        return at % HEAD_BYTES <= _LONGEST_HEADER

    for found in signatures.files_in(heads, near_a_start, pictures=True):
        number, start = divmod(found.start, HEAD_BYTES)
        # A script is text, and is weighed as such.
        if start <= _LONGEST_HEADER and found.signature.kind != "script":
            stream = orders.read(values, listed[number])
            file = found._replace(start=start).carve(stream)
            stated = int.from_bytes(stream[:start])
            is_open = start + len(file) == len(stream) and 0 < stated < len(file)
            yield listed[number], "", file[:stated] if is_open else file


def _runs(heads: bytes) -> Iterator[tuple[int, re.Match[bytes]]]:
    """Each run of varied text in the heads, with the number of its order."""
    pairs = np.ndarray(len(heads) - 1, "<u2", heads, 0, (1,))
    marks, at = _CAN_FOLLOW.take(pairs).tobytes(), 0
    while (at := marks.find(b"\1" * (_SHORTEST_TEXT - 1), at)) >= 0:
        number = at // HEAD_BYTES
        at = (number + 1) * HEAD_BYTES
        if len(set(head := heads[at - HEAD_BYTES : at])) >= _FEWEST_DIFFERENT:
            for run in _TEXT.finditer(head):
                if len(run[0]) >= _SHORTEST_TEXT and len(set(run[0])) >= _FEWEST_DIFFERENT:
                    yield number, run


def _texts(values: np.ndarray, listed: list[Order], heads: bytes) -> Iterator[_Message]:
    """The text with the most evidence, if it has enough."""
    weighed = []
    for number, run in _runs(heads):
        order = listed[number]
        # Whole values are letters wherever a picture is mid-grey.
        if order.bits < 8 and 8 * len(run[0]) - (cost := text.text_bits(run[0])) >= ENOUGH:
            samples = orders.samples(values, order, run.end())[8 * run.start() // order.bits :]
            if saved := saving(cost, samples, order.bits, len(order.channels), ENOUGH):
                weighed.append((saved, order, run.start()))
    if weighed:
        _, order, start = max(weighed)
        yield order, "", _whole_text(values, order, start)


def _whole_text(values: np.ndarray, order: Order, start: int) -> bytes:
    """Unless a length or a zero ends it, a few characters of chance may follow the message."""
    size = 1024
    while True:
        stream = orders.read(values, order, size)
        message = text.RUN.match(stream, start)[0]  # type: ignore[index]
        if start + len(message) < size - 4:
            break
        size *= 8
    for header in (stream[:start], stream[: start + 1]):  # A length's last byte may be printable.
        if len(header) > 1 and (
            length := _stated_length(header, len(message) + start - len(header))
        ):
            return stream[len(header) : len(header) + length]
    return message


def find(values: np.ndarray, depth: int, place: str = "") -> Iterator[Finding]:
    """The message, if any, in values [H, W, C] of `depth` bits."""
    values = values[..., :4]
    numbers, heads = orders.heads(values, depth)
    listed = list(numbers)
    ways = (
        _by_tools(values, numbers, heads),
        _files(values, listed, heads),
        _texts(values, listed, heads),
    )
    if found := next(itertools.chain(*ways), None):
        order, tool, message = found
        kind, words = describe(message)
        written = f", as {tool} writes it" if tool else ""
        detail = f"{words} in {order.words(values.shape[2])}{place}{written}"
        yield Finding(detail, kind, size=len(message), data=message)


def _in_coefficients(plane: np.ndarray) -> Outcomes:
    """stegpy writes into the sizes of the AC coefficients, after the first."""

    def sizes(part: np.ndarray) -> np.ndarray:
        blocks = part.reshape(len(part) // 8, 8, -1, 8).swapaxes(1, 2).reshape(-1, 64)
        return np.abs(blocks[:, _ZIGZAG[1:]]).reshape(1, -1, 1)[:, 1:]

    stegpy, first = TOOLS[0], sizes(plane[:8, :16])
    for order in stegpy.orders(1):
        if orders.read(first, order, 6) == b"stegv3":
            values = sizes(plane)
            message = (
                stegpy.read(values, order, orders.read(values, order, HEAD_BYTES).ljust(11, b"\0"))
                or b""
            )
            kind, words = describe(message)
            detail = f"{words} in the low bits of the coefficients, as stegpy writes it"
            yield Finding(detail, kind, size=len(message), data=message)


def _in_pixels(frame: Frame) -> Outcomes:
    image = frame.image
    yield from find(image.frames[0], image.bits)
    for indices in image.indices:
        yield from find(indices[..., None], 8, ", of the palette indices")


def check(frame: Frame) -> Outcomes | None:
    if frame.image.format != "jpeg":
        return _in_pixels(frame)
    return _in_coefficients(frame.coefficients[0].values) if frame.coefficients else None
