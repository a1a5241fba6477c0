import pytest

from redjax.data import samples


@pytest.fixture(scope="session")
def photo():
    """A part of a real colour picture, whose sides are no multiples of eight."""
    return samples.picture("astronaut.png", colour=True)[100:161, 180:255].copy()
