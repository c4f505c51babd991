"""Ultralytics as a host."""

from functools import partial
from pathlib import Path
from typing import Any

import timm
import torch
import ultralytics
from bwpdet.config import BACKBONES
from bwpdet.images import Image
from bwpdet.inference import Objects
from bwpdet.training import learning_rate_factor

from loss_study.data import SIDE
from loss_study.runs import LOSSES, Run, matched_gain
from loss_study.score import LOWEST_SCORE, Detect
from rotloss.integrations.ultralytics import YOLO, Recipe

# No rotation: Ultralytics turns the labels about a point half a pixel from the image's, which blurs small boxes.
_SETTINGS = {
    **{"imgsz": SIDE, "batch": 16, "nbs": 16, "optimizer": "AdamW", "momentum": 0.9},
    **{"warmup_epochs": 0, "freeze": ["0.m.0", "0.m.1", "0.m.4"]},
    **{"mosaic": 0.0, "close_mosaic": 0, "flipud": 0.5, "scale": 0.2, "hsv_s": 0.3, "hsv_v": 0.3},
    **{"device": "cpu", "amp": False, "cache": "ram", "val": False, "save": False, "plots": False, "exist_ok": True},
}


def _accelerate(trainer: Any) -> None:
    """Ultralytics has no mixed precision on a CPU. The head, which gives the boxes, stays in float32."""
    torch.set_num_threads(1)
    *body, head = trainer.model.to(memory_format=torch.channels_last).model
    for layer in body:
        layer.forward = torch.autocast("cpu", torch.bfloat16)(layer.forward)
    head.register_forward_pre_hook(lambda _, inputs: ([features.float() for features in inputs[0]],))


def _anneal(peak: float, trainer: Any) -> None:
    """Ultralytics changes the learning rate once an epoch, which is too seldom for so few."""
    rate = peak * learning_rate_factor(trainer.ema.updates, trainer.epochs * len(trainer.train_loader))
    for group in trainer.optimizer.param_groups:
        group["lr"] = rate


def _load_imagenet(trainer: Any) -> None:
    source = timm.create_model(BACKBONES["resnet18"], pretrained=True)
    weights = torch.nn.Sequential(*list(source.children())[:7]).state_dict()
    for model in (trainer.model, trainer.ema.ema):
        model.model[0].m.load_state_dict(weights)


def _weights(folder: Path) -> Path:
    return folder / "weights" / "last.pt"


def train(run: Run, data: Path, base: Path, folder: Path) -> None:
    """Train the base from ImageNet's weights, or fine-tune it."""
    start = Path(__file__).with_name("resnet18-obb.yaml") if run.stage == "base" else _weights(base)
    settings = _SETTINGS | {"data": data / "yolo" / "data.yaml", "epochs": run.epochs, "seed": run.seed}
    if run.arm.loss == "stock":
        model = ultralytics.YOLO(start, task="obb")
        settings["box"] = 7.5 * run.arm.gain
    else:
        model = YOLO(start, task="obb")
        settings["recipe"] = Recipe(*LOSSES[run.arm.loss], run.arm.exact_assigner)
        settings["box"] = 7.5 * run.arm.gain * matched_gain(run.arm.loss, like="probiou")
    if run.stage == "base":
        model.add_callback("on_train_start", _load_imagenet)
    model.add_callback("on_train_start", _accelerate)
    model.add_callback("on_train_batch_start", partial(_anneal, run.rate))
    model.train(project=folder.parent, name=folder.name, **settings)


def load(run: Run, folder: Path) -> tuple[Detect, list[str]]:
    """The trained detector, with the NMS that its user would get, and its classes."""
    model = (ultralytics.YOLO if run.arm.loss == "stock" else YOLO)(_weights(folder))

    def detect(image: Image) -> Objects:
        found = model.predict(image[..., ::-1], imgsz=image.shape[:2], conf=LOWEST_SCORE, verbose=False)[0].obb
        return Objects(found.xywhr, found.conf, found.cls)

    return detect, list(model.names.values())
