"""The checkpoint file. Every later release must open every format written here."""

import pickle
from dataclasses import asdict, dataclass, field
from pathlib import Path
from typing import Any

import torch
from torch import Tensor

from bwpdet.config import Config
from bwpdet.files import write_atomically
from bwpdet.model import Detector

FORMAT_VERSION = 1
CHECKPOINT_NAME = "last.pt"


@dataclass
class Checkpoint:
    """All that is needed to predict, or to continue a run."""

    config: Config
    classes: list[str]
    model: dict[str, Tensor]
    data_digest: str = ""  # of the training and validation labels
    optimizer: dict[str, Any] = field(default_factory=dict)
    scaler: dict[str, Any] = field(default_factory=dict)
    history: list[dict[str, Any]] = field(default_factory=list)  # a row for each finished epoch

    def save(self, path: Path) -> None:
        """Write plain data and tensors only, and replace `path` in one step."""
        with write_atomically(path) as file:
            torch.save({**vars(self), "config": asdict(self.config), "format_version": FORMAT_VERSION}, file)

    @classmethod
    def load(cls, path: Path) -> "Checkpoint":
        """Read a checkpoint without running any code from it."""
        with path.open("rb") as file:
            try:
                contents = torch.load(file, map_location="cpu", weights_only=True)
            except (pickle.UnpicklingError, RuntimeError, EOFError, LookupError, OSError, ValueError) as error:
                raise ValueError(f"{path} is damaged or not a BWP-Det checkpoint") from error
        if not isinstance(contents, dict) or "format_version" not in contents:
            raise ValueError(f"{path} is not a BWP-Det checkpoint")
        if (version := contents.pop("format_version")) != FORMAT_VERSION:
            raise ValueError(f"{path} has format {version}, and this release reads up to {FORMAT_VERSION}; upgrade")
        return cls(Config(**contents.pop("config")), **contents)

    def detector(self) -> Detector:
        """The stored network, in evaluation mode."""
        model = Detector(self.config, len(self.classes))
        model.load_state_dict(self.model)
        return model.train(False)
