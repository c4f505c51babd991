"""Ultralytics' oriented-box models with a rotloss box loss, and exact IoU in the assigner, in NMS and in validation.

Ultralytics is licensed under the AGPL-3.0, which governs a program that imports this module; rotloss stays MIT.
"""

from ._model import YOLO
from ._predictor import RotlossPredictor
from ._recipe import Recipe
from ._trainer import RotlossTrainer
from ._validator import RotlossValidator

__all__ = ["YOLO", "Recipe", "RotlossPredictor", "RotlossTrainer", "RotlossValidator"]
