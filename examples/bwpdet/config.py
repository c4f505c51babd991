"""Everything that defines a training run. The fields' defaults are the paper's recipe."""

# ruff: noqa: C408, RUF009  (_option returns a dataclasses.field)
import argparse
import copy
import json
import math
from collections.abc import Collection
from dataclasses import dataclass, field, fields, replace
from typing import Any

BACKBONES = {"resnext50": "resnext50_32x4d.a1h_in1k", "resnet18": "resnet18.a1_in1k"}
BOX_LOSSES = ("jiou", "gwd", "kld", "probiou", "kfiou", "iou", "giou", "diou", "smooth_l1")
DOTA_VERSIONS = ("1.0", "1.5", "2.0")
SPLITS = {"train": ("train", "trainval", "training"), "val": ("val", "valid", "validation"), "test": ("test",)}
SCORE_THRESHOLD = 0.02

# What changes when no dataset is given: a small network that learns the generated scenes from scratch in minutes.
GENERATED = dict(backbone="resnet18", pretrained=False, size=128, scales=[1.0], epochs=8, batch_size=8, lr=2e-3)


def _option(default: Any, description: str, **argument: Any) -> Any:
    """A field with what `argparse` needs to offer it."""
    if isinstance(default, bool):
        argument["action"] = argparse.BooleanOptionalAction
    else:
        argument.setdefault("type", str if default is None else type(default))
    shown = "" if default in (None, {}) else f" (default: {default})"
    return field(default_factory=lambda: copy.copy(default), metadata={"help": description + shown, **argument})


@dataclass(frozen=True)
class Config:
    """Stored in checkpoints: a new field needs a default that keeps the behaviour of checkpoints without it."""

    data: str | None = _option(None, "dataset folder or data.yaml; without it, generated scenes and a small recipe")
    val_data: str | None = _option(None, "validation folder, in place of the dataset's own split")
    dota_version: str | None = _option(None, "labels and protocol (default: the earliest)", choices=DOTA_VERSIONS)
    val_fraction: float = _option(0.2, "share of images held out when there is no validation split")
    split_seed: int = _option(0, "seed of that split")
    scenes: int = _option(512, "number of generated training scenes")

    bands: list[int] | None = _option(
        None, "the red, green and blue bands, or one for grey, from 1 (default: as named)", type=int, nargs="+"
    )
    stretch: list[float] | None = _option(
        None, "range shown of deep images (default: measured)", type=float, nargs=2, metavar=("BLACK", "WHITE")
    )

    weights: str | None = _option(None, "fine-tune this run, whose options become the defaults", metavar="RUN")
    backbone: str = _option("resnext50", "feature extractor", choices=tuple(BACKBONES))
    neck: str = _option("idb-wmconv", "up-sampling network", choices=("idb-wmconv", "idb", "centernet"))
    pretrained: bool = _option(True, "start from ImageNet weights")
    freeze_stem: bool = _option(False, "keep the backbone fixed up to C2")
    angle: str = _option(
        "auto",
        "angle head: (cos, sin) of twice the angle, the angle itself as in the paper, or none for horizontal boxes; "
        "auto is none if all training boxes are horizontal, else vector",
        choices=("auto", "vector", "direct", "none"),
    )

    box_loss: str = _option("jiou", "rotloss loss added to SmoothL1; smooth_l1 adds none", choices=BOX_LOSSES)
    box_loss_options: dict[str, Any] = _option(
        {}, """JSON that adds to its defaults; '{"center_weight": 0}' gives the paper's JIoU""", type=json.loads
    )
    box_loss_weight: float = _option(5.0, "its weight")

    size: int = _option(608, "side of the network's input, a multiple of 32")
    tile: int | None = _option(
        None, "side of a tile before it is resized to --size (default: 1024, or the longest side if less)", type=int
    )
    scales: list[float] = _option([0.5, 1.0], "scales at which scenes are tiled", type=float, nargs="+")
    overlap: float = _option(0.25, "share of a tile that overlaps the next")

    epochs: int = _option(100, "passes over the tiles")
    batch_size: int = _option(16, "tiles in a step, over all processes")
    lr: float = _option(1.25e-4, "Adam's learning rate before cosine decay")
    amp: bool = _option(True, "mixed precision, where the device has it")
    val_every: int = _option(5, "epochs between validations; the last epoch is always validated")
    seed: int = _option(0, "seed of the weights, the order and the augmentation")

    def __post_init__(self) -> None:
        positive = ("scenes", "epochs", "batch_size", "lr", "val_every")
        not_negative = ("seed", "split_seed", "box_loss_weight")
        rules = [
            *((name, 0 < getattr(self, name) < math.inf, "positive") for name in positive),
            *((name, 0 <= getattr(self, name) < 2**63, "0 or more") for name in not_negative),
            ("size", self.size >= 64 and self.size % 32 == 0, "a multiple of 32, and at least 64"),
            ("tile", self.tile is None or self.tile > 0, "positive"),
            ("scales", all(0 < scale < math.inf for scale in self.scales), "positive"),
            ("overlap", 0 <= self.overlap <= 0.9, "from 0 to 0.9"),
            ("val_fraction", 0 < self.val_fraction < 1, "between 0 and 1"),
            ("box_loss_options", isinstance(self.box_loss_options, dict), "a JSON object"),
            ("freeze_stem", self.pretrained or self.weights or not self.freeze_stem, "off without pretrained weights"),
        ]
        for name, holds, expected in rules:
            if not holds:
                raise ValueError(f"--{name.replace('_', '-')} must be {expected}, got {getattr(self, name)}")

    @property
    def zooms(self) -> list[float]:
        """Network pixels per scene pixel, at each scale."""
        return [scale * self.size / (self.tile or self.size) for scale in self.scales]


def add_options(parser: argparse._ActionsContainer, only: Collection[str] = ()) -> None:
    """Offer the fields of `Config` as options that are absent from the result unless they are given."""
    for option in fields(Config):
        if not only or option.name in only:
            parser.add_argument(f"--{option.name.replace('_', '-')}", default=argparse.SUPPRESS, **option.metadata)


def make_config(options: dict[str, Any], base: Config | None = None) -> Config:
    """`options` over those of the run that is fine-tuned, or the paper's recipe, or the small one without a dataset."""
    if base is None:
        return Config(**(options if "data" in options else GENERATED | options))
    for name in ("backbone", "neck"):
        if options.get(name, own := getattr(base, name)) != own:
            raise ValueError(f"--{name} must be {own}, as in {options['weights']}, got {options[name]}")
    angle = "direct" if base.angle == "direct" else "auto"
    config = replace(replace(base, data=None, val_data=None, dota_version=None, angle=angle), **options)
    inherited = base.box_loss_options if config.box_loss == base.box_loss else {}
    return replace(config, box_loss_options=inherited | options.get("box_loss_options", {}))
