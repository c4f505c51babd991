"""The same as `bwpdet train`."""

import sys

from bwpdet.cli import main

if __name__ == "__main__":
    main(["train", *sys.argv[1:]])
