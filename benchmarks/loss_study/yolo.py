"""Ultralytics as a host."""

from functools import partial
from pathlib import Path
from typing import Any

import timm
import torch
import ultralytics
from bwpdet.config import BACKBONES
from bwpdet.train.distributed import half_precision
from bwpdet.train.loop import learning_rate_factor
from bwpdet.types import Image, Objects
from torch import Tensor

from benchmarks.loss_study.data import SIDE
from benchmarks.loss_study.runs import LOSSES, Arm, Run, matched_gain
from benchmarks.loss_study.score import LOWEST_SCORE, Detect
from rotloss.integrations.ultralytics import YOLO, Recipe
from rotloss.integrations.ultralytics._criterion import branches

RESNET_MODEL = Path(__file__).with_name("resnet18-obb.yaml")
# No rotation: Ultralytics turns the labels about a point half a pixel from the image's, which blurs small boxes.
_SETTINGS = {
    **{"imgsz": SIDE, "batch": 16, "nbs": 16, "optimizer": "AdamW", "momentum": 0.9},
    **{"warmup_epochs": 0, "freeze": ["0.m.0", "0.m.1", "0.m.4"]},
    **{"mosaic": 0.0, "close_mosaic": 0, "flipud": 0.5, "scale": 0.2, "hsv_s": 0.3, "hsv_v": 0.3},
    **{"device": "cpu", "amp": False, "cache": "ram", "val": False, "save": False, "plots": False, "exist_ok": True},
}


def _accelerate(trainer: Any) -> None:
    """Ultralytics has no mixed precision on a CPU, even on one with bfloat16. The head stays in float32."""
    torch.set_num_threads(1)
    *body, head = trainer.model.to(memory_format=torch.channels_last).model
    if half_precision(torch.device("cpu")) is None:
        return
    for layer in body:
        layer.forward = torch.autocast("cpu", torch.bfloat16)(layer.forward)
    head.register_forward_pre_hook(lambda _, inputs: ([features.float() for features in inputs[0]],))


def anneal(peak: float, trainer: Any) -> None:
    """Ultralytics changes the learning rate once an epoch, which is too seldom for so few."""
    rate = peak * learning_rate_factor(trainer.ema.updates, trainer.epochs * len(trainer.train_loader))
    for group in trainer.optimizer.param_groups:
        group["lr"] = rate


def load_imagenet(trainer: Any) -> None:
    source = timm.create_model(BACKBONES["resnet18"], pretrained=True)
    weights = torch.nn.Sequential(*list(source.children())[:7]).state_dict()
    for model in (trainer.model, trainer.ema.ema):
        model.model[0].m.load_state_dict(weights)


def _weights(folder: Path) -> Path:
    return folder / "weights" / "last.pt"


class _HalfKLD(Recipe):
    """Half the recipe's loss, and half KLD at the same pull."""

    def box_losses(self, pred: Tensor, target: Tensor) -> Tensor:
        kld = matched_gain("kld", like=self.loss) * Recipe("kld").box_losses(pred, target)
        return (super().box_losses(pred, target) + kld) / 2


def _square_targets(trainer: Any) -> None:
    """Class scores learn the square of the IoU. Anchors are ranked as before."""
    for branch in branches(trainer.model.criterion):
        overlap = branch.assigner.iou_calculation
        branch.assigner.iou_calculation = lambda truth, pred, overlap=overlap: overlap(truth, pred).square()
        branch.assigner.beta /= 2


def _recipe(arm: Arm) -> dict[str, Any]:
    loss, _, extra = arm.loss.partition("+")
    if loss in ("stock", "default"):
        return {}
    recipe = (_HalfKLD if extra == "kld" else Recipe)(*LOSSES[loss], arm.exact_assigner, small_area=0)
    return {"recipe": recipe, "box": 7.5 * arm.gain * matched_gain(loss, like="probiou")}


def _open(run: Run, source: str | Path) -> Any:
    return (ultralytics.YOLO if run.arm.loss == "stock" else YOLO)(source, task="obb")


def train(run: Run, data: Path, base: Path, folder: Path) -> None:
    """Train YOLO26n from random weights or the ResNet from ImageNet's, or fine-tune the base."""
    settings = _SETTINGS | {"data": data / "yolo" / "data.yaml", "epochs": run.epochs, "seed": run.seed}
    if run.host == "yolo26n":
        model = _open(run, "yolo26n-obb.yaml")
        settings["freeze"] = None
    elif not run.fine_tunes:
        model = _open(run, RESNET_MODEL)
        model.add_callback("on_train_start", load_imagenet)
    else:
        model = _open(run, _weights(base))
    if run.arm.loss.endswith("+squared-target"):
        model.add_callback("on_train_start", _square_targets)
    model.add_callback("on_train_start", _accelerate)
    model.add_callback("on_train_batch_start", partial(anneal, run.rate))
    model.train(project=folder.parent, name=folder.name, **settings, **_recipe(run.arm))


def load(run: Run, folder: Path) -> tuple[Detect, list[str]]:
    """The trained detector, with its library's NMS and no fusion, and its classes."""
    model = _open(run, _weights(folder))
    settings = {"conf": LOWEST_SCORE, "verbose": False} | ({"merge": "nms"} if isinstance(model, YOLO) else {})

    def detect(image: Image) -> Objects:
        found = model.predict(image[..., ::-1], imgsz=image.shape[:2], **settings)[0].obb
        return Objects(found.xywhr, found.conf, found.cls)

    return detect, list(model.names.values())
