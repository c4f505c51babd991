"""The checkpoint file. Every later release must open every format written here."""

import io
import zipfile
from dataclasses import asdict, dataclass, field
from pathlib import Path
from typing import Any

import torch
from bwpdet.config import Config
from bwpdet.files import write_atomically
from bwpdet.imagery.stretch import Rendering, Stretch
from bwpdet.model.coding import ANGLE_CHANNELS
from bwpdet.model.network import Network
from torch import Tensor

FORMAT_VERSION = 3
CHECKPOINT_NAME = "last.pt"


def checkpoint_file(path: Path) -> Path:
    """A run's folder stands for its checkpoint."""
    return path / CHECKPOINT_NAME if path.is_dir() else path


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
    # Format 1 lacks these three, and `Config`'s bands, stretch and dota_version. `resume_run` fills them in.
    train_images: dict[str, str] = field(default_factory=dict)  # names, by path from the dataset's folder
    val_images: dict[str, str] = field(default_factory=dict)
    usual_stretch: Stretch | None = None  # of the training images that are deeper than 8 bits
    # Format 2 lacks these two, and `Config`'s weights.
    image_digests: dict[str, str] = field(default_factory=dict)  # of the training images, by the same paths
    band_descriptions: bool = True

    @property
    def rendering(self) -> Rendering:
        """How images are shown to this network."""
        return Rendering(self.config.bands, self.config.stretch, self.usual_stretch, self.band_descriptions)

    def save(self, path: Path) -> None:
        """Write plain data and tensors only, and replace `path` in one step."""
        contents = io.BytesIO()  # torch would report a full disk as a failed assertion
        torch.save({**vars(self), "config": asdict(self.config), "format_version": FORMAT_VERSION}, contents)
        with write_atomically(path) as file:
            file.write(contents.getbuffer())

    @classmethod
    def load(cls, path: Path) -> "Checkpoint":
        """Read a checkpoint, or that of a run's folder, without running any code from it."""
        path = checkpoint_file(path)
        with path.open("rb") as file:
            try:
                # torch reads no checksums and trusts the archive's directory, so it gets a new one, of verified parts.
                with zipfile.ZipFile(file) as stored, zipfile.ZipFile(copy := io.BytesIO(), "w") as verified:
                    for name in stored.namelist():
                        verified.writestr(name, stored.read(name))
                contents = torch.load(io.BytesIO(copy.getvalue()), map_location="cpu", weights_only=True)
            except MemoryError:
                raise
            except Exception as error:  # what is raised depends on which bytes are wrong
                raise ValueError(f"{path} is damaged or not a BWP-Det checkpoint") from error
        if not isinstance(contents, dict) or "format_version" not in contents:
            raise ValueError(f"{path} is not a BWP-Det checkpoint")
        if (version := contents.pop("format_version")) not in range(1, FORMAT_VERSION + 1):
            raise ValueError(f"{path} has format {version}, and this release reads up to {FORMAT_VERSION}; upgrade")
        if version < 3:  # spell out what those formats implied
            if contents["config"]["box_loss"] == "jiou":
                contents["config"]["box_loss_options"].setdefault("center_weight", 0.0)
            # A run on deep images has learned their bands in the order that it took, whatever their descriptions say.
            contents["band_descriptions"] = contents.get("usual_stretch") is None
        return cls(Config(**contents.pop("config")), **contents)

    def network(self) -> Network:
        """The stored network, in evaluation mode."""
        model = Network(self.config, len(self.classes))
        model.load_state_dict(self.model)
        return model.train(False)

    def inherit(self, base: "Checkpoint") -> None:
        """Take all that `base` has learned. Only a new class, or another kind of angle head, starts afresh."""
        known = [name for name in self.classes if name in base.classes]
        print(f"fine-tuning {self.config.weights}, which knows {len(known)} of the {len(self.classes)} classes")
        codes = list(range(4 + (ANGLE_CHANNELS[self.config.angle] if self.config.angle == base.config.angle else 0)))
        rows = {  # of each head's last layer, in this network and in the trained one
            "heat_head.output": ([*map(self.classes.index, known)], [*map(base.classes.index, known)]),
            "box_head.output": (codes, codes),
        }
        for name, trained in base.model.items():
            own_rows, trained_rows = rows.get(name.rpartition(".")[0], (..., ...))
            self.model[name][own_rows] = trained[trained_rows]
        self.band_descriptions = base.band_descriptions
