"""Where each byte of a file belongs. One module walks each format, and decodes no pixels."""
