"""The class that users import."""

from functools import partial
from typing import Any
from unittest.mock import patch

import ultralytics
from ultralytics.cfg import get_cfg

from ._export import export_with_merge
from ._hooks import rebind, require
from ._predictor import RotlossPredictor
from ._recipe import Recipe
from ._settings import ADDED, DEFAULTS, resolve
from ._trainer import RotlossTrainer
from ._validator import RotlossValidator

require(ultralytics.YOLO, "task_map")
_predict_from_our_defaults = rebind(ultralytics.YOLO.predict, get_cfg=partial(get_cfg, DEFAULTS))


def _check_derived(name: str, own: Any, ours: type) -> None:
    if own is not None and not (isinstance(own, type) and issubclass(own, ours)):
        raise ValueError(
            f"a {name} of your own must be derived from {ours.__name__}, or it would go back to ProbIoU; got {own!r}"
        )


class YOLO(ultralytics.YOLO):
    """Ultralytics' ``YOLO``, with rotloss in its oriented-box task. The other tasks are as they were."""

    @property
    def task_map(self) -> dict[str, dict[str, Any]]:
        tasks: dict[str, dict[str, Any]] = super().task_map
        ours = {"trainer": RotlossTrainer, "validator": RotlossValidator, "predictor": RotlossPredictor}
        return tasks | {"obb": tasks["obb"] | ours}

    def predict(self, source: Any = None, stream: bool = False, predictor: Any = None, **kwargs: Any) -> Any:
        """As Ultralytics', with fused boxes. ``track`` and ``val`` take the same settings.

        Args:
            iou: An exact IoU, 0.5 by default.
            merge: ``"fuse"`` averages the candidates of an object, and ``"nms"`` keeps the best.
            augment: Merge the four quarter turns of the image.
            views: 2 or 8 in place of those four, as in :func:`rotloss.scan`.
            tile: Ultralytics' setting, with ``tile_overlap``. Tiles are square, and are fused with each other.
        """
        if self.task != "obb":
            return super().predict(source, stream, predictor, **kwargs)
        _check_derived("predictor", predictor, RotlossPredictor)
        return _predict_from_our_defaults(self, source, stream, predictor, **resolve(self._standing() | kwargs))

    def val(self, validator: Any = None, **kwargs: Any) -> Any:
        """As Ultralytics', with the settings of :meth:`predict`, so of fused boxes."""
        if self.task == "obb":
            _check_derived("validator", validator, RotlossValidator)
        return super().val(validator, **kwargs)

    def export(self, **kwargs: Any) -> Any:
        """As Ultralytics'. ``nms=True`` embeds what ``predict`` does with ``merge`` and ``iou``."""
        if self.task == "obb" and (self.overrides | kwargs).get("nms"):
            return export_with_merge(super().export, self._standing() | kwargs)
        return super().export(**kwargs)

    def benchmark(self, *args: Any, **kwargs: Any) -> Any:
        """As Ultralytics', with every format merged and scored as :meth:`val` does by default."""
        if self.task != "obb":
            return super().benchmark(*args, **kwargs)
        if ignored := sorted(kwargs.keys() & {*ADDED, "tile"}):
            raise ValueError(f"benchmark does not take {', '.join(ignored)}; export the model, and give that to val")

        def open_export(file: str, task: str) -> YOLO:
            exported = YOLO(file, task=task)
            exported.overrides |= self._standing()
            return exported

        with patch("ultralytics.utils.benchmarks.YOLO", open_export):
            return super().benchmark(*args, **kwargs)

    def train(self, trainer: Any = None, recipe: Recipe | None = None, **kwargs: Any) -> Any:
        """Takes Ultralytics' settings, and a ``recipe`` in place of the default one or of a resumed run's own."""
        if self.task == "obb":
            _check_derived("trainer", trainer, RotlossTrainer)
            trainer = trainer or RotlossTrainer  # unnamed, a list of data sets would go to the stock command line
        if recipe is not None:
            if not isinstance(recipe, Recipe):
                raise TypeError(f"recipe must be a Recipe, got {recipe!r}")
            if self.task != "obb":
                raise ValueError("a recipe needs an oriented-box model")
            trainer = type(trainer.__name__, (trainer,), {"recipe": recipe})  # multi-GPU workers are sent the class
        return super().train(trainer, **kwargs)

    def tune(self, *args: Any, **kwargs: Any) -> Any:
        """Refused for oriented boxes."""
        if self.task == "obb":
            raise NotImplementedError("tune runs its trials with the stock loss and score; use ultralytics.YOLO for it")
        return super().tune(*args, **kwargs)

    def _standing(self) -> dict[str, Any]:
        """What ``overrides`` says about merging."""
        names = ("iou", "conf", "max_det", "agnostic_nms", "augment", *ADDED)
        return {name: self.overrides[name] for name in names if name in self.overrides}
