"""``export(nms=True)``: Ultralytics exports the network, and the merge is appended to that file.

Ultralytics exports by tracing, which cannot record the loop that ONNX needs for greedy suppression.
"""

import ast
from collections.abc import Callable
from pathlib import Path
from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor, nn
from ultralytics.nn.backends.base import BaseBackend
from ultralytics.utils import LOGGER, PREDICT_MAX_DET

import rotloss

from ._merging import as_rows, lowest_score
from ._scanning import scans
from ._settings import ADDED, DEFAULTS, resolve

_CONF = 0.25  # Ultralytics' default for an export
_CANDIDATES_PER_DETECTION = 6  # in ONNX, memory grows with the square of the candidates
_LOWEST_OPSET = 18  # of torch's exporter
_ROW = 7


class _Merge(nn.Module):
    """From one image's ``(4 + classes + 1, anchors)`` output to ``max_det`` rows, the unused ones all zeros."""

    def __init__(self, settings: dict[str, Any]) -> None:
        super().__init__()
        self.fuses, self.agnostic = settings["merge"] == "fuse", settings["agnostic_nms"]
        self.conf, self.iou, self.max_det = settings["conf"], settings["iou"], settings["max_det"]
        self.lowest = lowest_score(self.conf, settings["merge"])

    def forward(self, output: Tensor) -> Tensor:
        most = _CANDIDATES_PER_DETECTION * max(self.max_det, PREDICT_MAX_DET)
        columns = F.pad(output.float(), (0, most)).T  # topk needs that many, however small the image is
        scores, labels = columns[:, 4:-1].max(dim=1)
        best = scores.topk(most).indices
        best = best[scores[best] > self.lowest]
        columns, scores, labels = columns[best], scores[best], labels[best]
        boxes, groups = torch.cat([columns[:, :4], columns[:, -1:]], dim=1), None if self.agnostic else labels
        if self.fuses:
            boxes, scores, keep = rotloss.fuse(boxes, scores, self.iou, groups)
        else:
            keep = rotloss.nms(boxes, scores, self.iou, groups)
            boxes, scores = boxes[keep], scores[keep]
        rows = as_rows(boxes, scores, labels[keep])[scores > self.conf]
        return F.pad(rows, (0, 0, 0, self.max_det)).narrow(0, 0, self.max_det)


def _example(metadata: dict[str, Any]) -> Tensor:
    """An output of the network, for the exporter to follow."""
    return torch.rand(4 + len(metadata["names"]) + 1, 64, generator=torch.Generator().manual_seed(0))


def _append_to_onnx(path: Path, merge: _Merge, metadata: dict[str, Any]) -> None:
    import onnx  # which only this format needs

    model = onnx.load(path)
    opset = next(entry.version for entry in model.opset_import if not entry.domain)
    shapes = ({1: torch.export.Dim.DYNAMIC},)
    program = torch.onnx.export(
        merge.eval(), (_example(metadata),), dynamo=True, dynamic_shapes=shapes, opset_version=opset, verbose=False
    )
    assert program is not None
    body = program.model_proto.graph

    (output,) = model.graph.output
    for node in model.graph.node:
        node.output[:] = ["candidates" if name == output.name else name for name in node.output]
    to_float = onnx.helper.make_node("Cast", ["candidates"], ["candidates32"], to=onnx.TensorProto.FLOAT)
    each_image = onnx.helper.make_node("Scan", ["candidates32"], [output.name], body=body, num_scan_inputs=1)
    model.graph.node.extend([to_float, each_image])
    batch = output.type.tensor_type.shape.dim[0]
    shape = [batch.dim_param or batch.dim_value, merge.max_det, _ROW]
    output.CopyFrom(onnx.helper.make_tensor_value_info(output.name, onnx.TensorProto.FLOAT, shape))
    model.ir_version = max(model.ir_version, program.model_proto.ir_version)
    onnx.helper.set_model_props(model, {key: str(value) for key, value in metadata.items()})
    onnx.save(model, path)


def export_with_merge(export: Callable[..., str], given: dict[str, Any]) -> str:
    """Calls Ultralytics' ``export`` with the settings that are its own, and returns the file's name."""
    settings = DEFAULTS | resolve(given)
    settings["conf"] = _CONF if settings["conf"] is None else settings["conf"]
    settings["max_det"] = settings["max_det"] or PREDICT_MAX_DET
    if settings["format"].lower() != "onnx":
        raise NotImplementedError(
            f"nms=True can embed rotloss's merge in ONNX, not in {settings['format']}. "
            "Export without it: predict and val then merge the output"
        )
    if scans(settings["views"], settings["tile"]):
        raise ValueError("an export holds one pass; give augment, views or tile to predict")
    if (settings["opset"] or _LOWEST_OPSET) < _LOWEST_OPSET:
        raise ValueError(f"nms=True needs opset={_LOWEST_OPSET} or later, got {settings['opset']}")

    file = export(**{name: value for name, value in given.items() if name not in ADDED} | {"nms": None})
    exported = BaseBackend.read_metadata(file)
    metadata = {
        key: _literal(value) if key in ("args", "names", "end2end") else value for key, value in exported.items()
    }
    if not metadata["end2end"]:  # a YOLO26 whose dense head was removed has nothing to merge
        metadata["args"]["nms"] = True
        metadata["rotloss"] = {name: settings[name] for name in ("merge", "iou", "conf")}
        _append_to_onnx(Path(file), _Merge(settings), metadata)
        LOGGER.info(f"rotloss: {file} now ends in {metadata['rotloss']}, and gives {settings['max_det']} rows an image")
    return file


def _literal(value: Any) -> Any:
    """ONNX stores metadata as text."""
    return ast.literal_eval(value) if isinstance(value, str) else value
