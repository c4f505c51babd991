"""The detector as ONNX, from a tile of a scene to its merged boxes, in standard operators."""

import json
import math
from pathlib import Path
from typing import Any

import numpy as np
import torch
import torch.nn.functional as F
from bwpdet.files import write_atomically
from bwpdet.imagery.read import resize
from bwpdet.predict.predictor import Predictor, load
from bwpdet.types import PADDING
from torch import Tensor, nn

import rotloss

_MAX_CANDIDATES = 4096  # in ONNX, merging takes memory for every pair


class TileDetector(nn.Module):
    """Does what its `Predictor` does, for a `(height, width, 3)` image that fits in one tile at every scale."""

    def __init__(self, predictor: Predictor) -> None:
        super().__init__()
        self.predictor, self.network, self.zooms = predictor, predictor.network, sorted(set(predictor.config.zooms))
        self.side = math.floor(predictor.config.size / max(self.zooms) + 1e-6)

    def forward(self, image: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        predictor, pixels = self.predictor, image.float().permute(2, 0, 1)
        tiles = torch.stack([self.fit_to_tile(pixels, zoom) for zoom in self.zooms])
        logits, codes = self.network(tiles)
        level, boxes, scores, classes = predictor.decode(logits, codes)
        boxes = torch.cat([boxes[:, :4] / torch.tensor(self.zooms)[level, None], boxes[:, 4:]], dim=1)
        best = scores > F.pad(scores, (0, _MAX_CANDIDATES + 1)).topk(_MAX_CANDIDATES + 1).values[-1]
        boxes, scores, classes = boxes[best], scores[best], classes[best]
        if predictor.merge == "fuse":
            boxes, scores, keep = rotloss.fuse(boxes, scores, predictor.iou_threshold, classes)
        else:
            keep = rotloss.nms(boxes, scores, predictor.iou_threshold, classes)
            boxes, scores = boxes[keep], scores[keep]
        wanted = scores >= predictor.score
        return boxes[wanted], scores[wanted], classes[keep][wanted]

    def fit_to_tile(self, pixels: Tensor, zoom: float) -> Tensor:
        """`zoom_image` and padding, as two matrix products. ONNX's own resizing would give other pixels."""
        (down, rows), (across, columns) = (self._weights(extent, zoom) for extent in pixels.shape[1:])
        zoomed = (down @ pixels @ across.T + 0.5).floor()
        return torch.where(rows[:, None] & columns, zoomed, PADDING[0]).permute(1, 2, 0)

    def _weights(self, extent: int, zoom: float) -> tuple[Tensor, Tensor]:
        """Along one axis: each image pixel's share in each tile pixel, and which tile pixels the image reaches."""
        size = self.predictor.config.size
        scaled = resize(np.eye(self.side, dtype=np.float32), 1, zoom)
        shares = torch.tensor(np.pad(scaled, [(0, size - len(scaled)), (0, 0)]))[:, torch.arange(extent)]
        reach = (torch.ones(extent, dtype=torch.float64).sum() * torch.tensor(zoom, dtype=torch.float64)).round()
        return shares / shares.sum(dim=1, keepdim=True).clamp(min=1e-6), torch.arange(size) < reach


def export(checkpoint: Path, out: Path, **options: Any) -> None:
    """`bwpdet export`. `options` are those of `load`."""
    if out.exists():
        raise ValueError(f"{out} will not be overwritten; choose another --out")
    model = TileDetector(load(checkpoint, device="cpu", **options)).eval()
    program = torch.onnx.export(
        model,
        (torch.zeros(model.side, model.side - 1, 3, dtype=torch.uint8),),
        input_names=["image"],
        output_names=["boxes", "scores", "classes"],
        dynamic_shapes=({0: "height", 1: "width"},),
        dynamo=True,
        verbose=False,
    )
    assert program is not None
    program.model.metadata_props.update(classes=json.dumps(model.predictor.classes), tile=str(model.side))
    with write_atomically(out) as file:
        file.write(program.model_proto.SerializeToString())
    print(f"{out} takes an RGB image of up to {model.side} x {model.side} pixels, as (height, width, 3) uint8")
