"""Keeps Ultralytics off the network and out of the user's settings. Import this first: it reads them on import."""

import os
import shutil
import tempfile
from pathlib import Path

import matplotlib

_scratch = tempfile.TemporaryDirectory()
_settings = Path(_scratch.name, "Ultralytics")
_settings.mkdir()
(_settings / "settings.json").write_text('{"sync": false}')
# It asks its server for this font even when told that it is offline.
shutil.copyfile(Path(matplotlib.get_data_path(), "fonts", "ttf", "DejaVuSans.ttf"), _settings / "Arial.ttf")
os.environ.update(YOLO_OFFLINE="true", YOLO_AUTOINSTALL="false", YOLO_CONFIG_DIR=_scratch.name)
