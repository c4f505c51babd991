"""A traced graph can feed an operator anything. A kernel would read out of bounds, so each operator checks again."""

import pytest
import torch

import rotloss  # noqa: F401  (registers the operators)

BOXES, ROW = torch.ones(4, 5), torch.ones(4)
CUBOIDS, INTEGERS = torch.ones(4, 7), torch.zeros(4, dtype=torch.int64)
IOU = {"name": "overlap", "options": [0.0]}
PAIRS = {"name": "giou", "options": [], "pred": BOXES, "target": BOXES, "weight": None}
DETECTIONS = IOU | {"boxes": BOXES, "scores": ROW, "threshold": 0.5, "labels": INTEGERS}
GOOD = {
    "loss": PAIRS | {"scale": None, "kept": 0},
    "gradient": PAIRS | {"upstream": ROW, "scale": 1.0, "by_pred": True, "by_target": False},
    "polar": {"boxes": BOXES, "n": 3},
    "polar_gradient": {"boxes": BOXES, "n": 3, "upstream": torch.ones(4, 3)},
    "nms": DETECTIONS,
    "fuse": DETECTIONS | {"views": INTEGERS, "view_count": 2},
    "nonzero_pairs": IOU | {"a": BOXES, "b": BOXES, "only_best": False},
}

BAD_PAIRS = [
    {"target": BOXES.double()},
    {"pred": BOXES.double()},
    {"pred": BOXES.long()},
    {"target": BOXES[None]},
    {"pred": ROW[0], "target": ROW[0]},
    {"pred": CUBOIDS},
    {"target": CUBOIDS},
    {"target": BOXES[:2]},
    {"weight": ROW[:2]},
    {"weight": CUBOIDS},
    {"weight": ROW.double()},
]
BAD_POLAR = [{"boxes": CUBOIDS}, {"boxes": BOXES.half()}, {"n": 0}, {"n": 2**24 + 1}]
BAD_DETECTIONS = [
    {"name": "giou", "options": []},
    {"boxes": CUBOIDS},
    {"boxes": BOXES.half()},
    {"scores": ROW[:2]},
    {"labels": INTEGERS[:2]},
    {"labels": INTEGERS.int()},
]
BAD = {
    "loss": [*BAD_PAIRS, {"pred": BOXES[:1], "kept": 1}, {"target": BOXES[:1], "kept": 2}],
    "gradient": [*BAD_PAIRS, {"upstream": ROW[:2]}, {"upstream": ROW.double()}],
    "polar": BAD_POLAR,
    "polar_gradient": [*BAD_POLAR, {"upstream": BOXES}, {"upstream": torch.ones(4, 3).double()}],
    "nms": BAD_DETECTIONS,
    "fuse": [
        *BAD_DETECTIONS,
        {"name": "cuboid_overlap", "boxes": CUBOIDS},
        {"views": INTEGERS[:2]},
        {"views": ROW},
        {"view_count": 0},
        {"view_count": 257},
    ],
    "nonzero_pairs": [
        {"a": BOXES[0], "b": BOXES[0]},
        {"b": BOXES[0]},
        {"a": BOXES.expand(2, 4, 5), "b": BOXES[None]},
        {"a": CUBOIDS},
        {"b": CUBOIDS},
        {"b": BOXES.double()},
        {"a": BOXES.half(), "b": BOXES.half()},
    ],
}


@pytest.mark.parametrize("name", GOOD)
def test_operands_that_do_not_match_are_refused(name):
    operator = getattr(torch.ops.rotloss, name)
    operator(**GOOD[name])
    for change in BAD[name]:
        with pytest.raises(ValueError, match="do not match"):
            operator(**GOOD[name] | change)


@pytest.mark.parametrize(
    ("name", "change"),
    [
        *((name, {}) for name in GOOD),
        ("loss", {"kept": 1, "scale": 2.0, "weight": ROW}),
        ("loss", {"kept": 2, "pred": BOXES.bfloat16(), "weight": BOXES}),
        ("gradient", {"by_pred": False, "by_target": True}),
        ("fuse", {"scores": ROW.double()}),
        ("fuse", {"scores": ROW.half(), "boxes": BOXES.double()}),
        ("nonzero_pairs", {"name": "inside", "options": [], "a": BOXES[:, :2]}),
    ],
)
def test_a_tracer_is_told_the_true_shapes_and_types(name, change):
    operator = getattr(torch.ops.rotloss, name).default
    torch.library.opcheck(operator, tuple((GOOD[name] | change).values()), test_utils="test_faketensor")
