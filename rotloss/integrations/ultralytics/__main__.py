"""The command ``rotloss-yolo``: Ultralytics' ``yolo``, with rotloss's ``YOLO`` and its settings."""

import sys
from unittest.mock import patch

from ultralytics.cfg import entrypoint
from ultralytics.utils import ARGV

from ._hooks import rebind
from ._model import YOLO
from ._settings import DEFAULTS


def main() -> None:
    """Runs the command line."""
    ARGV[:] = ["yolo", *sys.argv[1:]]  # under that name, Ultralytics saves predictions and does not gather them
    with patch("ultralytics.YOLO", YOLO):  # which the command imports when it needs it
        rebind(entrypoint, DEFAULT_CFG_DICT=DEFAULTS)()


if __name__ == "__main__":
    main()
