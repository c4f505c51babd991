"""BWP-Det, the anchor-free detector of the paper that introduced JIoU.

model/     the paper: the network, its targets and its loss
train/     the training loop, its samples, and a run's folder and checkpoint
predict/   detection in scenes of any size, and what is written of it
evaluate/  average precision by DOTA's protocol
data/      labelled datasets, with one file for each format
imagery/   from an image file to 8-bit colours, at any scale
"""

from pkgutil import resolve_name
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from bwpdet.imagery.read import read_image
    from bwpdet.predict.predictor import load

__all__ = ["load", "read_image"]
_HOMES = {"load": "predict.predictor", "read_image": "imagery.read"}


def __getattr__(name: str) -> Any:
    """Import on first use: `bwpdet evaluate` takes less time than importing torch would."""
    if name not in _HOMES:
        raise AttributeError(f"module 'bwpdet' has no attribute {name!r}")
    return resolve_name(f"bwpdet.{_HOMES[name]}:{name}")
