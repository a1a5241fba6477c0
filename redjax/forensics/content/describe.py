"""Naming data that has been found."""

from redjax.forensics.content import randomness, signatures, text
from redjax.forensics.findings import Kind

# Fewer characters than this are printable by chance too often: once in 2,000 times at eight.
_FEWEST_CHARACTERS = 8
# Data may start or end with a few bytes that look like padding, but hardly with this many.
_LONG_PADDING = 8
_SAMPLE = 1 << 16


def without_padding(data: bytes) -> tuple[int, bytes]:
    """Where `data` starts after any long run of 0x00 or 0xFF, and what lies between such runs."""
    before, after = (
        next((end for end in (b"\0", b"\xff") if ends(end * _LONG_PADDING)), b"")
        for ends in (data.startswith, data.endswith)
    )
    return len(data) - len(data.lstrip(before)), data.lstrip(before).rstrip(after)


def is_message(data: bytes) -> bool:
    """Whether `data` is text, of more characters than chance would give."""
    return len(words := data.strip(b"\0")) >= _FEWEST_CHARACTERS and text.is_text(words)


def describe(data: bytes) -> tuple[Kind, str]:
    """The kind of some data, and words for it that quote none of it."""
    if found := next(signatures.files_in(data, pictures=True), None):
        name = found.signature.name
        return found.signature.kind, f"{name} among other data" if found.start else name
    if known := signatures.format_name(data[:_SAMPLE]):
        return "data", f"a file ({known})"
    if is_message(data):
        return "text", "text"
    if 2 * randomness.random_bytes(data[:_SAMPLE]) > len(data[:_SAMPLE]):
        return "random", "random-looking data"
    return "data", "data"
