"""The same as `redjax train`."""

import sys

from redjax.cli import main

if __name__ == "__main__":
    main(["train", *sys.argv[1:]])
