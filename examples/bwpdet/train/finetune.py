"""Starting a run from the options and the weights of an earlier one."""

from dataclasses import asdict
from pathlib import Path
from typing import Any

from bwpdet.config import Config
from bwpdet.model.coding import ANGLE_CHANNELS
from bwpdet.train.checkpoint import Checkpoint


def fine_tuning_config(options: dict[str, Any]) -> Config:
    """The options of the run that `options["weights"]` names, but for those about its data, overridden by `options`."""
    base = Checkpoint.load(Path(options["weights"])).config
    for name in ("backbone", "neck"):
        if options.get(name, own := getattr(base, name)) != own:
            raise ValueError(f"--{name} must be {own}, as in {options['weights']}, got {options[name]}")
    fresh: dict[str, Any] = {"data": None, "val_data": None, "dota_version": None}
    if base.angle != "direct":
        fresh["angle"] = "auto"
    if options.get("box_loss", base.box_loss) != base.box_loss:
        fresh["box_loss_options"] = {}
    return Config(**asdict(base) | fresh | options)


def inherit_weights(new: Checkpoint, base: Checkpoint) -> None:
    """Copy into `new` all that `base` has learned. Only a new class, or another kind of angle head, starts afresh."""
    known = [name for name in new.classes if name in base.classes]
    print(f"fine-tuning {new.config.weights}, which knows {len(known)} of the {len(new.classes)} classes")
    codes = list(range(4 + (ANGLE_CHANNELS[new.config.angle] if new.config.angle == base.config.angle else 0)))
    rows = {  # of each head's last layer, in the new network and in the trained one
        "heat_head.output": ([*map(new.classes.index, known)], [*map(base.classes.index, known)]),
        "box_head.output": (codes, codes),
    }
    for name, trained in base.model.items():
        new_rows, trained_rows = rows.get(name.rpartition(".")[0], (..., ...))
        new.model[name][new_rows] = trained[trained_rows]
