"""The checks without a network."""

from redjax.scanning.inspection import NETWORK, inspect
from redjax.scanning.verdicts import listed


def findings(data):
    return [finding for _, finding in listed(inspect(data))]


def doubts(data):
    return [reason for check, reason in inspect(data).doubts.items() if check != NETWORK]


def is_ordinary(data):
    """Whether every byte is accounted for, and nothing is found."""
    inspection = inspect(data)
    assert "structure" in inspection.checked
    return not (inspection.findings or inspection.doubts.keys() - {NETWORK})
