"""The same as `bwpdet predict`."""

import sys

from bwpdet.cli import main

if __name__ == "__main__":
    main(["predict", *sys.argv[1:]])
