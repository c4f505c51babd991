"""A call of every public function, for the tests that must hold for all: compiling, exporting and profiling.

Each takes three tensors with a row for each box: `a`, `b` and `scores`.
"""

import torch
from cases import CUBOIDS, NAMES
from torch.fx.experimental import symbolic_shapes

import rotloss
from benchmarks import scenes

NOT_CALLS_ON_BOXES = {"backends", "use_instruction_set", "scan"}
PUBLIC_FUNCTIONS = {
    prefix + name
    for prefix in ("", "assign.", "cuboid.", "sparse.")
    for module in [getattr(rotloss, prefix[:-1], rotloss)]
    for name in module.__all__
    if callable(getattr(module, name)) and name.islower()
}


def inputs(count, seed=0):
    """Boxes of which many overlap, and scores with ties."""
    boxes, scores = scenes.detections(2 * count, per_object=6, seed=seed)
    return boxes[::2].clone(), boxes[1::2].clone(), (scores[:count] * 16).ceil() / 16


def cuboids(boxes):
    return torch.cat([boxes[:, :2], boxes[:, 4:], boxes[:, 2:4], boxes[:, 3:]], -1)


def labels(boxes):
    return (boxes[:, 4] > 0).long()


def _loss(name):
    def call(a, b, scores):
        module, _, function = name.rpartition(".")
        if module:
            return getattr(rotloss.cuboid, function)(cuboids(a), cuboids(b), scores)
        return getattr(rotloss, function)(a, b, scores[:, None], reduction="none")

    return call


def _task_aligned(a, b, scores):
    both = torch.stack([scores, 1 - scores], 1)
    return rotloss.assign.task_aligned(both, a, a[:, :2], b, labels(b), stride=2, top_k=3, final_k=2)


def _box_convert(a, b, scores):
    corners = rotloss.box_convert(rotloss.box_convert(a, "xywhr", "torchvision_xywhr"), "torchvision_xywhr", "corners")
    dented = corners.lerp(a[:, None, :2], torch.tensor([[0.0], [0], [0.2], [0]]))  # with only one smallest rectangle
    upright = rotloss.box_convert(corners, "corners", "xyxy")
    return rotloss.box_convert(dented, "corners", "rotloss"), rotloss.box_convert(upright, "xyxy", "opencv")


CALLS = {name: _loss(name) for name in [*NAMES, *(name for name, _ in CUBOIDS)]} | {
    "jiou": lambda a, b, scores: (rotloss.jiou(a, b), rotloss.jiou(a, b, n=36)),
    "box_iou": lambda a, b, scores: rotloss.box_iou(a, b),
    "points_in_boxes": lambda a, b, scores: rotloss.points_in_boxes(a[:, :2], b),
    "nms": lambda a, b, scores: rotloss.nms(a, scores, 0.4, labels(a)),
    "fuse": lambda a, b, scores: rotloss.fuse(a, scores, 0.4, views=labels(b), view_count=2),
    "polar_radii": lambda a, b, scores: rotloss.polar_radii(a, 12),
    "box_convert": _box_convert,
    "normalize_boxes": lambda a, b, scores: tuple(rotloss.normalize_boxes(a * 7, x) for x in ("le90", "le135", "oc")),
    "cuboid.footprint": lambda a, b, scores: rotloss.cuboid.footprint(cuboids(a)),
    "cuboid.box_iou": lambda a, b, scores: rotloss.cuboid.box_iou(cuboids(a), cuboids(b)),
    "cuboid.nms": lambda a, b, scores: rotloss.cuboid.nms(cuboids(a), scores, 0.3),
    "sparse.box_iou": lambda a, b, scores: rotloss.sparse.box_iou(a, b),
    "sparse.points_in_boxes": lambda a, b, scores: rotloss.sparse.points_in_boxes(a[:, :2], b),
    "assign.task_aligned": _task_aligned,
    "assign.max_iou": lambda a, b, scores: rotloss.assign.max_iou(
        a, b, positive_iou=0.8, ignored_regions=b / 2, ignored_anchors=scores > 0.9
    ),
}


class Model(torch.nn.Module):
    def __init__(self, function):
        super().__init__()
        self.function = function

    def forward(self, *tensors):
        result = self.function(*tensors)
        return (result,) if isinstance(result, torch.Tensor) else tuple(result)


def on_chosen_rows(call):
    """As a detector calls it: on rows whose number no tracer knows. Each tensor's are chosen in a way of its own."""

    def chosen(a, b, scores):
        if not hasattr(symbolic_shapes, "guard_or_false"):  # the compiler of torch 2.6 needs one mask for all
            mask = scores > 0.3
            return call(a[mask], b[mask], scores[mask])
        return call(a[scores > 0.3], b[(scores > 0.3).nonzero()[:, 0]], scores[~(scores <= 0.3)])

    return chosen
