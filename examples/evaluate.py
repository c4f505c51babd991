"""The same as `bwpdet evaluate`."""

import sys

from bwpdet.cli import main

if __name__ == "__main__":
    main(["evaluate", *sys.argv[1:]])
