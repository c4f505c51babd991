"""Ultralytics as a host."""

from functools import partial
from pathlib import Path
from typing import Any
from unittest.mock import patch

import torch
import yaml
from bwpdet.types import Image, Objects
from ultralytics.nn.tasks import yaml_model_load

from benchmarks.detector_study.data import zoom_and_pad
from benchmarks.detector_study.models import NMS_FREE, Method, Model
from benchmarks.loss_study.data import ZOOMS
from benchmarks.loss_study.score import LOWEST_SCORE, Detect
from benchmarks.loss_study.yolo import RESNET_MODEL, anneal, load_imagenet
from rotloss.integrations.ultralytics import YOLO

_SETTINGS = {
    **{"optimizer": "AdamW", "momentum": 0.9, "warmup_bias_lr": 0.0, "cos_lr": True},
    **{"flipud": 0.5, "scale": 0.2, "hsv_s": 0.3, "hsv_v": 0.3, "freeze": ["0.m.0", "0.m.1", "0.m.4"]},
    **{"deterministic": False, "cache": "ram", "val": False, "save": False, "plots": False},
}

# In place of a stock model's first seven layers. Its neck reads strides 8 and 16 from layers 4 and 6.
_PASS = [-1, 1, "nn.Identity", []]
_RESNET = [
    [-1, 1, "TorchVision", [256, "resnet18", None, True, 3, True]],
    *[_PASS] * 3,
    [0, 1, "Index", [128, 6]],
    _PASS,
    [0, 1, "Index", [256, 7]],
]


def describe(stock: str, *, stock_neck: bool) -> dict[str, Any]:
    """A stock model whose layers up to stride 16 are ResNet-18's, or only its head on the loss study's network."""
    description: dict[str, Any] = yaml_model_load(stock)
    if stock_neck:
        description["backbone"][: len(_RESNET)] = _RESNET
        return description
    light: dict[str, Any] = yaml.safe_load(RESNET_MODEL.read_text())
    light["head"][-1][2:] = description["head"][-1][2:]
    return light | {"reg_max": description.get("reg_max", 16), "end2end": description.get("end2end", False)}


def _learns_from_crops(model: Model) -> bool:
    return model.data in ZOOMS and not model.settings["stock_neck"]


def _use_channels_last(trainer: Any) -> None:
    """It is a tenth faster on a CPU, where Ultralytics does not offer it."""
    trainer.model.to(memory_format=torch.channels_last)


def train(model: Model, data: Path, folder: Path, device: torch.device, workers: int) -> None:
    """With rotloss's default recipe, from ImageNet's ResNet-18."""
    settings: dict[str, Any] = _SETTINGS | dict(model.settings)
    stock, stock_neck = str(settings.pop("model")), bool(settings.pop("stock_neck"))
    folder.mkdir(parents=True)
    description = folder / (f"{Path(stock).stem}-resnet18.yaml" if stock_neck else "light-obb.yaml")
    description.write_text(yaml.safe_dump(describe(stock, stock_neck=stock_neck)))
    network = YOLO(description, task="obb")
    network.add_callback("on_train_start", load_imagenet)
    network.add_callback("on_train_start", _use_channels_last)
    if not stock_neck:
        network.add_callback("on_train_batch_start", partial(anneal, model.settings["lr0"]))
    if _learns_from_crops(model):
        data = data / "crops"
    settings |= {"device": device, "workers": workers, "amp": device.type == "cuda"}
    with patch("ultralytics.engine.trainer.check_amp", return_value=True):  # that check downloads a model
        network.train(data=data / "yolo/data.yaml", project=folder.parent, name=folder.name, exist_ok=True, **settings)


def load(model: Model, folder: Path, method: Method, device: torch.device) -> Detect:
    """The last epoch's detector, which sees each image whole, at the scale that it was trained at."""
    network = YOLO(folder / "weights/last.pt", task="obb")
    options: dict[str, Any] = {"conf": LOWEST_SCORE, "device": device, "verbose": False}
    options |= {"nms": False} if method == NMS_FREE else {"merge": method.merge, "views": method.views}

    def detect(image: Image) -> Objects:
        zoom, size = 1.0, model.settings["imgsz"]
        if _learns_from_crops(model):
            zoom = ZOOMS[model.data]
            image = zoom_and_pad(image, zoom)
            size = image.shape[:2]
        (result,) = network.predict(image[..., ::-1].copy(), imgsz=size, **options)
        found = result.obb.cpu()
        return Objects(found.xywhr / torch.tensor([zoom] * 4 + [1]), found.conf, found.cls.long())

    return detect
