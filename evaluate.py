"""The same as `redjax evaluate`."""

import sys

from redjax.cli import main

if __name__ == "__main__":
    main(["evaluate", *sys.argv[1:]])
