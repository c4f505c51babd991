"""The checkpoint file. Every later release must open every format written here."""

import io
import zipfile
from dataclasses import asdict, dataclass, field
from pathlib import Path
from typing import Any

import torch
from torch import Tensor

from bwpdet.config import Config
from bwpdet.files import write_atomically
from bwpdet.model import Detector
from bwpdet.rendering import Rendering, Stretch

FORMAT_VERSION = 2
CHECKPOINT_NAME = "last.pt"


@dataclass
class Checkpoint:
    """All that is needed to predict, or to continue a run."""

    config: Config
    classes: list[str]
    model: dict[str, Tensor]
    data_digest: str = ""  # of the training labels
    optimizer: dict[str, Any] = field(default_factory=dict)
    scaler: dict[str, Any] = field(default_factory=dict)
    history: list[dict[str, Any]] = field(default_factory=list)  # a row for each finished epoch
    # Format 1 lacks these, and `Config`'s bands, stretch and dota_version. `resume_run` fills them in.
    train_images: dict[str, str] = field(default_factory=dict)  # names, by path from the dataset's folder
    val_images: dict[str, str] = field(default_factory=dict)
    usual_stretch: Stretch | None = None  # of the training images that are deeper than 8 bits

    @property
    def rendering(self) -> Rendering:
        """How images are shown to this network."""
        return Rendering(self.config.bands, self.config.stretch, self.usual_stretch)

    def save(self, path: Path) -> None:
        """Write plain data and tensors only, and replace `path` in one step."""
        contents = io.BytesIO()  # torch would report a full disk as a failed assertion
        torch.save({**vars(self), "config": asdict(self.config), "format_version": FORMAT_VERSION}, contents)
        with write_atomically(path) as file:
            file.write(contents.getbuffer())

    @classmethod
    def load(cls, path: Path) -> "Checkpoint":
        """Read a checkpoint without running any code from it."""
        with path.open("rb") as file:
            try:
                if part := zipfile.ZipFile(file).testzip():  # torch writes checksums, and does not read them
                    raise ValueError(f"the checksum of {part} is wrong")
                file.seek(0)
                contents = torch.load(file, map_location="cpu", weights_only=True)
            except MemoryError:
                raise
            except Exception as error:  # what is raised depends on which bytes are wrong
                raise ValueError(f"{path} is damaged or not a BWP-Det checkpoint") from error
        if not isinstance(contents, dict) or "format_version" not in contents:
            raise ValueError(f"{path} is not a BWP-Det checkpoint")
        if (version := contents.pop("format_version")) not in range(1, FORMAT_VERSION + 1):
            raise ValueError(f"{path} has format {version}, and this release reads up to {FORMAT_VERSION}; upgrade")
        return cls(Config(**contents.pop("config")), **contents)

    def detector(self) -> Detector:
        """The stored network, in evaluation mode."""
        model = Detector(self.config, len(self.classes))
        model.load_state_dict(self.model)
        return model.train(False)
