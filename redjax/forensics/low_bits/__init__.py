"""Messages that were written, in order, into the lowest bits of pixels."""
