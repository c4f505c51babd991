"""Trains the example config with MMEngine's own runner, and detects the ships of the test scenes."""

from pathlib import Path
from typing import Any

import torch
from bwpdet.train.distributed import half_precision
from mmengine import Config
from mmengine.runner import Runner
from torch import Tensor

CONFIG = Path(__file__).parents[2] / "examples" / "integrations" / "mmrotate_gwd_hrsc.py"

# What each arm changes in the config's head. SmoothL1 has the beta of RetinaNet's authors.
HEADS: dict[str, dict[str, Any]] = {
    "smooth_l1": {"reg_decoded_bbox": False, "loss_bbox": {"type": "RotlossSmoothL1Loss", "beta": 1 / 9}},
    "gwd": {},
}


def configure(loss: str, seed: int, data: Path, backbone: Path, folder: Path) -> Config:
    """The config of one run, which goes on from the last checkpoint in ``folder`` if there is one."""
    config = Config.fromfile(CONFIG)
    config.model.bbox_head = {**config.model.bbox_head, **HEADS[loss]}
    config.model.backbone.init_cfg.checkpoint = str(backbone)
    for loader in (config.train_dataloader, config.test_dataloader):
        loader.dataset.data_root = str(data)
    config.update(val_cfg=None, val_dataloader=None, val_evaluator=None)
    config.update(work_dir=str(folder), resume=True, randomness={"seed": seed})
    return config


def _accelerate(detector: Any) -> None:
    """The convolutions run channels-last, and in bfloat16 where the CPU has it. Boxes and losses stay in float32."""
    in_bfloat16 = torch.autocast("cpu", torch.bfloat16, enabled=half_precision(torch.device("cpu")) is not None)
    extract, head = in_bfloat16(detector.extract_feat), in_bfloat16(detector.bbox_head.forward_single)
    detector.to(memory_format=torch.channels_last)
    detector.extract_feat = lambda images: extract(images.contiguous(memory_format=torch.channels_last))
    detector.bbox_head.forward_single = lambda features: tuple(output.float() for output in head(features))


def train_and_detect(config: Config) -> list[tuple[Tensor, Tensor, Tensor]]:
    """The boxes, labels and scores that the trained detector finds in each test image, in the order of their names."""
    runner = Runner.from_cfg(config)
    _accelerate(runner.model)
    detector = runner.train().eval()
    with torch.no_grad():
        samples = [sample for batch in runner.test_dataloader for sample in detector.test_step(batch)]
    found = [sample.pred_instances.cpu() for sample in sorted(samples, key=lambda sample: sample.img_id)]
    return [(objects.bboxes, objects.labels, objects.scores) for objects in found]
