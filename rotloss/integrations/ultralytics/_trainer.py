"""Training, and what its checkpoints record."""

from copy import copy
from dataclasses import asdict
from typing import Any

import torch
from ultralytics.models.yolo.obb import OBBTrainer
from ultralytics.utils import LOGGER, RANK
from ultralytics.utils.patches import torch_load
from ultralytics.utils.torch_utils import unwrap_model

from ._criterion import install
from ._hooks import require
from ._recipe import STOCK, Recipe
from ._settings import NMS_THRESHOLD, STOCK_THRESHOLD
from ._validator import RotlossValidator, leave_note

require(OBBTrainer, "check_resume", "resume_training", "validator_cls", "save_model", "final_eval")

# Follows the optimizer's name in an unfinished checkpoint. The stock trainer, which would go on with the stock loss,
# stops at an optimizer that it does not know, and prints its name.
_GUARD = " (this run has a rotloss recipe: resume it with rotloss.integrations.ultralytics.YOLO)"


def _stored_recipe(stored: dict[str, Any] | None, guarded: bool) -> Recipe:
    """The recipe that an unfinished run was trained with."""
    if stored and "variance_floor" not in stored:  # the first form, which had no guard and no care for small boxes
        return Recipe(**stored, variance_floor=0.0, small_area=0.0)
    # A stock run that starts from our weights inherits their record, but not the guard.
    return Recipe(**stored) if stored and guarded else STOCK


class RotlossTrainer(OBBTrainer):
    """Trains with ``recipe``. Left as None, a new run takes the default and a resumed run keeps its own.

    The model stays an ``OBBModel`` and records the recipe as plain data, so checkpoints open without rotloss.
    """

    recipe: Recipe | None = None
    args: Any
    validator_cls = RotlossValidator

    def check_resume(self, overrides: dict[str, Any]) -> None:
        super().check_resume(overrides)
        was_stock = self.resume and not self.args.optimizer.endswith(_GUARD)
        if self.args.iou is None or (was_stock and self.args.iou == STOCK_THRESHOLD):
            self.args.iou = NMS_THRESHOLD
        self.args.optimizer = self.args.optimizer.removesuffix(_GUARD)

    def resume_training(self, ckpt: dict[str, Any] | None) -> None:
        """The last step of every run's set-up, resumed or not, and the last that may replace the criterion."""
        super().resume_training(ckpt)
        if not isinstance(self.validator, RotlossValidator):
            raise ValueError(
                f"get_validator must give a RotlossValidator, or it would merge by ProbIoU; got {self.validator!r}"
            )
        # The averaged model gives the validation loss and is the one saved. Distillation wraps both.
        models = [getattr(each, "student_model", each) for each in (unwrap_model(self.model), self.ema.ema)]
        recipe = self.recipe or Recipe()
        if ckpt and self.resume:
            guarded = ckpt["train_args"]["optimizer"].endswith(_GUARD)
            recipe = _stored_recipe(models[0].yaml.get("rotloss"), guarded)
            if self.recipe not in (None, recipe):
                raise ValueError(f"{self.args.resume} was trained with {recipe}, so cannot resume with {self.recipe}")
            if not guarded:
                self._rescore_best()
                leave_note(self.save_dir, f"Epochs 1 to {self.start_epoch} in results.csv were scored without rotloss.")
        for model in models:
            install(model, recipe)
            model.yaml["rotloss"] = asdict(recipe)
        LOGGER.info(f"rotloss: training with {recipe}")

    def _rescore_best(self) -> None:
        """Earlier Ultralytics scored by ProbIoU, which flatters. Such a best would freeze best.pt and end the run."""
        validator = self.get_validator()
        validator.args.views = 1  # as between epochs
        scores = validator(model=self.best) if self.best.exists() else None
        self.best_fitness = self.stopper.best_fitness = scores["fitness"] if scores else 0.0

    def save_model(self) -> Any:
        settings, self.args = self.args, copy(self.args)
        self.args.optimizer += _GUARD
        try:
            return super().save_model()
        finally:
            self.args = settings

    def final_eval(self) -> None:
        """Finished weights cannot be resumed, so they lose the guard."""
        super().final_eval()
        for path in (self.last, self.best):
            if RANK in (-1, 0) and path.exists():
                ckpt = torch_load(path, map_location="cpu")
                ckpt["train_args"]["optimizer"] = self.args.optimizer
                torch.save(ckpt, draft := path.with_suffix(".tmp"))
                draft.replace(path)
