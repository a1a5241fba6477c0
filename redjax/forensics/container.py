"""The header of a container that `redjax hide` wrote, which shows without the key."""

from redjax.forensics.findings import Finding, Frame, Outcomes
from redjax.hiding.format.recognise import holds_container


def check(frame: Frame) -> Outcomes | None:
    image = frame.image
    if frame.number > 1:  # `hide` writes only one frame.
        return None
    found = holds_container(image.frames[0][..., : image.channels])
    return iter([Finding("the header of a container that redjax hide wrote", "embedding")] * found)
