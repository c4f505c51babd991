"""The class that users import."""

from typing import Any

import ultralytics

from ._hooks import require
from ._predictor import RotlossPredictor
from ._recipe import Recipe
from ._suppression import NMS_THRESHOLD
from ._trainer import RotlossTrainer
from ._validator import RotlossValidator

require(ultralytics.YOLO, "task_map")


class YOLO(ultralytics.YOLO):
    """Ultralytics' ``YOLO``, with rotloss in its oriented-box task. The other tasks are as they were."""

    @property
    def task_map(self) -> dict[str, dict[str, Any]]:
        tasks: dict[str, dict[str, Any]] = super().task_map
        ours = {"trainer": RotlossTrainer, "validator": RotlossValidator, "predictor": RotlossPredictor}
        return tasks | {"obb": tasks["obb"] | ours}

    def predict(self, *args: Any, **kwargs: Any) -> Any:
        """As Ultralytics', with ``iou`` an exact IoU that defaults to 0.5."""
        return super().predict(*args, **self._defaults() | kwargs)

    def val(self, *args: Any, **kwargs: Any) -> Any:
        """As Ultralytics', with ``iou`` an exact IoU that defaults to 0.5, and scores by exact IoU."""
        return super().val(*args, **self._defaults() | kwargs)

    def _defaults(self) -> dict[str, Any]:
        return {"iou": self.overrides.get("iou", NMS_THRESHOLD)} if self.task == "obb" else {}

    def train(self, trainer: Any = None, recipe: Recipe | None = None, **kwargs: Any) -> Any:
        """Takes Ultralytics' settings, and a ``recipe`` in place of the default one or of a resumed run's own."""
        if self.task == "obb":
            trainer = trainer or RotlossTrainer  # unnamed, a list of data sets would go to the stock command line
        if recipe is not None:
            if not isinstance(recipe, Recipe):
                raise TypeError(f"recipe must be a Recipe, got {recipe!r}")
            if self.task != "obb" or not issubclass(trainer, RotlossTrainer):
                raise ValueError("a recipe needs an oriented-box model, and a trainer derived from RotlossTrainer")
            trainer = type(trainer.__name__, (trainer,), {"recipe": recipe})  # multi-GPU workers are sent the class
        return super().train(trainer, **kwargs)

    def tune(self, *args: Any, **kwargs: Any) -> Any:
        """Refused for oriented boxes."""
        if self.task == "obb":
            raise NotImplementedError("tune runs its trials with the stock loss and score; use ultralytics.YOLO for it")
        return super().tune(*args, **kwargs)
