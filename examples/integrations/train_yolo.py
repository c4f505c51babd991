"""Train an Ultralytics YOLO OBB model with a rotloss box loss and exact IoU in its assigner.

    python examples/integrations/train_yolo.py --loss giou model=yolo26n-obb.yaml data=ships/data.yaml epochs=100
    python examples/integrations/train_yolo.py resume=runs/obb/train/weights/last.pt

Ultralytics is licensed under the AGPL-3.0, which governs programs that use it, this one too when you run it.
rotloss itself never imports Ultralytics.
"""

import argparse
import json
from dataclasses import asdict, dataclass, field
from functools import partial
from typing import Any

import torch
from torch import Tensor
from ultralytics.cfg import parse_key_value_pair
from ultralytics.models.yolo.obb import OBBTrainer
from ultralytics.utils.loss import E2ELoss, RotatedBboxLoss
from ultralytics.utils.tal import RotatedTaskAlignedAssigner
from ultralytics.utils.torch_utils import unwrap_model

import rotloss

LOSSES = tuple(name.removesuffix("_loss") for name in rotloss.__all__ if name.endswith("_loss"))


@dataclass(frozen=True)
class Recipe:
    """A loss, the keyword options of its function, and whether the assigner uses exact IoU in place of ProbIoU."""

    loss: str = "probiou"  # the scale that Ultralytics' default box gain is set for
    options: dict[str, Any] = field(default_factory=dict)
    exact_assigner: bool = True

    def __post_init__(self) -> None:
        if self.loss not in LOSSES:
            raise ValueError(f"loss must be one of {', '.join(LOSSES)}, got {self.loss!r}")
        nothing = torch.empty(0, 5)
        self.function()(nothing, nothing)  # checks the options

    def function(self) -> "partial[Tensor]":
        return partial(getattr(rotloss, f"{self.loss}_loss"), **self.options)


class BoxLoss(RotatedBboxLoss):
    """Replaces the ProbIoU term, and keeps the DFL or L1 term. Boxes arrive in units of their anchor's stride."""

    def __init__(self, reg_max: int, recipe: Recipe) -> None:
        super().__init__(reg_max)
        self.function = recipe.function()

    def forward(self, *inputs: Tensor) -> tuple[Tensor, Tensor]:
        _, pred, _, target, scores, total_score, positive, *_ = inputs
        weight = scores[positive].sum(-1)
        _, side_loss = super().forward(*inputs)
        return self.function(pred[positive], target[positive], weight, avg_factor=total_score), side_loss


class ExactAssigner(RotatedTaskAlignedAssigner):
    """Ranks anchors, and scales their class targets, by the IoU of the rectangles."""

    def iou_calculation(self, gt_bboxes: Tensor, pd_bboxes: Tensor) -> Tensor:
        return rotloss.box_iou(gt_bboxes, pd_bboxes, aligned=True).to(pd_bboxes.dtype)


def branches(criterion: Any) -> list[Any]:
    """A head without NMS, such as YOLO26's, trains two branches with a box loss and an assigner each."""
    return [criterion.one2many, criterion.one2one] if isinstance(criterion, E2ELoss) else [criterion]


def install(model: Any, recipe: Recipe) -> None:
    """Changes the model's criterion in place, so that it keeps the schedule that a resumed run has given it."""
    if getattr(model, "criterion", None) is None:
        model.criterion = model.init_criterion()
    for branch in branches(model.criterion):
        branch.bbox_loss = BoxLoss(branch.reg_max, recipe).to(branch.device)
        if recipe.exact_assigner:
            settings = ("topk", "topk2", "num_classes", "alpha", "beta", "stride", "eps")
            branch.assigner = ExactAssigner(**{name: getattr(branch.assigner, name) for name in settings})
    model.yaml["rotloss"] = asdict(recipe)


class RotlossTrainer(OBBTrainer):
    """Subclass it to set ``recipe``. Left as None, a new run takes the default and a resumed run keeps its own.

    The model stays an ``OBBModel`` and records the recipe as plain data, so checkpoints open without this file.
    """

    recipe: Recipe | None = None

    def resume_training(self, ckpt: dict[str, Any] | None) -> None:
        """The last step of every run's set-up, resumed or not, and the last that may replace the criterion."""
        super().resume_training(ckpt)
        model = unwrap_model(self.model)
        recipe = self.recipe or Recipe()
        if self.resume:
            if "rotloss" not in model.yaml:
                raise ValueError(f"{self.args.resume} has the stock loss; resume it with the stock trainer")
            recipe = Recipe(**model.yaml["rotloss"])
            if self.recipe not in (None, recipe):
                raise ValueError(f"{self.args.resume} was trained with {recipe}, so cannot resume with {self.recipe}")
        for each in (model, self.ema.ema):  # the averaged model gives the validation loss and is the one saved
            install(each, recipe)


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter, argument_default=argparse.SUPPRESS
    )
    parser.add_argument("--loss", choices=LOSSES, help="default: probiou")
    parser.add_argument("--options", type=json.loads, help="""the loss's options as JSON, such as '{"tau": 1}'""")
    parser.add_argument("--stock-assigner", dest="exact_assigner", action="store_false", help="keep ProbIoU there")
    parser.add_argument("settings", nargs="+", metavar="KEY=VALUE", help="Ultralytics' training settings")
    chosen = vars(parser.parse_intermixed_args())
    settings = dict(map(parse_key_value_pair, chosen.pop("settings")))
    if "resume" not in settings and not {"model", "data"} <= settings.keys():
        parser.error("give model= and data=, or resume=")

    class Trainer(RotlossTrainer):
        recipe = Recipe(**chosen) if chosen else None

    Trainer(overrides=settings).train()


if __name__ == "__main__":
    main()
