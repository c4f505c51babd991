"""The models that docs/fusion.md is measured on. All of them train in about an hour and a half on one core."""

from collections.abc import Mapping
from typing import Any

from benchmarks.detector_study.crowds import NOISES, Noise
from benchmarks.detector_study.models import FUSION, NMS, NMS_FREE, SHARPER, USUAL_METHODS, Model

# The commands of docs/bwp-det.md, with a smaller input and fewer epochs.
SMALL_BWP = {"backbone": "resnet18", "freeze_stem": True, "scales": [1.0], "batch_size": 8}
_BWP_HRSC = SMALL_BWP | {"size": 224, "tile": 832, "epochs": 17, "lr": 2e-3}
_BWP_NWPU = SMALL_BWP | {"size": 192, "tile": 576, "epochs": 6, "lr": 3e-3}
_BWP_SQUARES = SMALL_BWP | {"size": 128, "epochs": 3, "lr": 2e-3}

_HEAD_ONLY = {"stock_neck": False, "imgsz": 128, "lr0": 2e-3, "batch": 8, "nbs": 8, "warmup_epochs": 0, "mosaic": 0.0}
_STOCK_NECK = {
    "stock_neck": True,
    "imgsz": 224,
    "lr0": 1e-3,
    "batch": 4,
    "nbs": 4,
    "warmup_epochs": 1,
    "close_mosaic": 1,
}

# Fusion's weights, and which of YOLO26's heads to use, are chosen on the development images.
_METHODS = {"dev": (NMS, FUSION, *SHARPER), "test": USUAL_METHODS}
_BOTH_HEADS = {split: (*methods, NMS_FREE) for split, methods in _METHODS.items()}


def _bwp(data: str, settings: Mapping[str, Any]) -> Model:
    return Model(f"bwp-{data}", "BWP-Det", "bwp", data, settings, _METHODS, trains_on_dev=False)


def _yolo(version: int, data: str, epochs: int, settings: Mapping[str, Any] = _HEAD_ONLY) -> Model:
    settings = {**settings, "model": f"yolo{version}n-obb.yaml", "epochs": epochs}
    title = f"YOLO{version}n" if settings["stock_neck"] else f"YOLO{version}'s head"
    methods = _BOTH_HEADS if version == 26 else _METHODS
    return Model(f"yolo{version}-{data}", title, "yolo", data, settings, methods, trains_on_dev=False)


MODELS = [
    _bwp("hrsc", _BWP_HRSC)._replace(methods={"test": USUAL_METHODS}, trains_on_dev=True),  # the strongest
    _yolo(11, "hrsc", epochs=7),
    _yolo(26, "hrsc", epochs=14, settings=_STOCK_NECK),
    _bwp("nwpu", _BWP_NWPU),
    *(_yolo(version, "nwpu", epochs=6) for version in (11, 26)),
    _bwp("squares", _BWP_SQUARES),
    *(_yolo(version, "squares", epochs=3) for version in (11, 26)),
]
SUBJECTS: list[Model | Noise] = [*MODELS, *NOISES]
