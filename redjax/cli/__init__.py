"""The command line: it parses, calls the public functions, and prints."""

import logging
import sys
from collections.abc import Sequence

from redjax.cli.commands import app
from redjax.cli.output import show_messages

log = logging.getLogger(__name__)


def main(arguments: Sequence[str] | None = None) -> None:
    """Run a command and exit with its status."""
    show_messages()
    try:
        app(arguments, prog_name="redjax")
    except (ValueError, OSError, MemoryError) as error:
        log.error("%s", error)
        sys.exit(2)
