"""Pairwise IoU, NMS and the converters beside other libraries. Each peer gets its own format, made beforehand."""

import functools
import importlib.util
import subprocess
import sys
from collections.abc import Callable
from pathlib import Path
from typing import Any

import pytest
import torch
from torch import Tensor

import rotloss
from benchmarks import scenes

Function = Callable[..., Any]

MATRICES = {  # N, M, and the side of the scene
    "dense 2000 x 2000": (2000, 2000, 10),
    "crowded 2000 x 2000": (2000, 2000, 500),
    "crowded 21,504 x 150": (21_504, 150, 1024),
    "sparse 2000 x 2000": (2000, 2000, 4000),
    "sparse 20,000 x 200": (20_000, 200, 4000),
    "sparse 6300 x 6300": (6300, 6300, 12_600),
    "sparse 5 x 2,000,000": (5, 2_000_000, 1000),
    "sparse 2,000,000 x 5": (2_000_000, 5, 1000),
    "dense 37 x 37": (37, 37, 10),
    "dense 1 x 1": (1, 1, 10),
}
SCENES = ["37", "2,000", "20,000", "200,000", "one cluster", "few huge", "mixed scales", "80 labels"]


def in_degrees(boxes: Tensor) -> Any:
    return rotloss.box_convert(boxes.double(), "rotloss", "opencv").numpy()


@pytest.mark.parametrize(
    "contender", ["rotloss", "one thread", "with backward", "floor", "powerboxes", "powerboxes parallel", "torchvision"]
)
@pytest.mark.parametrize("cell", MATRICES)
def test_pairwise(measure: Function, device: str, cell: str, contender: str) -> None:
    n, m, extent = MATRICES[cell]
    a, b = scenes.scattered(n, extent).to(device), scenes.scattered(m, extent, seed=1).to(device)
    run: Function = functools.partial(rotloss.box_iou, a, b)
    if contender == "floor":  # writing the output once
        run = functools.partial(a.new_ones, n, m)
    elif contender == "with backward":
        upstream = a.new_ones(n, m)
        run = lambda: torch.autograd.grad(rotloss.box_iou(a.requires_grad_(), b), a, upstream)  # noqa: E731
    elif contender == "torchvision":
        if n * m > 4_000_000:
            pytest.skip("too slow")
        boxes = (rotloss.box_convert(x, "rotloss", "torchvision_cxcywhr") for x in (a, b))
        run = functools.partial(pytest.importorskip("torchvision.ops").box_iou, *boxes, fmt="cxcywhr")
    elif contender.startswith("powerboxes"):
        name = "parallel_rotated_iou_distance" if "parallel" in contender else "rotated_iou_distance"
        run = functools.partial(
            getattr(pytest.importorskip("powerboxes"), name), in_degrees(a.cpu()), in_degrees(b.cpu())
        )
    measure("pairwise IoU", cell, contender, run, threads=1 if contender == "one thread" else 2)


def scene(cell: str, seed: int) -> tuple[Tensor, Tensor, Tensor | None]:
    count = int(cell.replace(",", "")) if cell.replace(",", "").isdigit() else 20_000
    boxes, scores = scenes.detections(count, per_object=count if cell == "one cluster" else 10, seed=seed)
    if cell == "few huge":
        boxes[:100, 2:4] *= 100
    elif cell == "mixed scales":
        boxes[:, 2:4] *= torch.logspace(-1.5, 1, count)[:, None]
    return boxes, scores, torch.arange(count) % 80 if cell == "80 labels" else None


def powerboxes_nms(boxes: Tensor, scores: Tensor, labels: Tensor | None) -> Function:
    """It has no labels, so it gets one call for each."""
    nms = pytest.importorskip("powerboxes").rtree_rotated_nms
    masks: list[Any] = [slice(None)] if labels is None else [labels == label for label in range(80)]
    groups = [(in_degrees(boxes[mask]), scores[mask].double().numpy()) for mask in masks]
    return lambda: [nms(*group, 0.5, 0.0) for group in groups]


@functools.cache
def shared_seed(cell: str) -> int:
    """powerboxes 0.3.1 panics on most large scenes. All contenders get the first one that it survives."""
    for seed in range(100 if importlib.util.find_spec("powerboxes") else 0):
        try:
            powerboxes_nms(*scene(cell, seed))()
            return seed
        except BaseException as error:
            if type(error).__name__ != "PanicException":
                raise
    return 0


@pytest.mark.parametrize("contender", ["rotloss", "one thread", "powerboxes R-tree", "OpenCV"])
@pytest.mark.parametrize("cell", SCENES)
def test_nms(measure: Function, device: str, cell: str, contender: str) -> None:
    boxes, scores, labels = scene(cell, shared_seed(cell))
    run: Function
    if contender == "powerboxes R-tree":
        run = powerboxes_nms(boxes, scores, labels)
    elif contender == "OpenCV":
        if len(boxes) > 2000:
            pytest.skip("too slow")
        rectangles = [((x, y), (w, h), a) for x, y, w, h, a in in_degrees(boxes).tolist()]
        run = functools.partial(pytest.importorskip("cv2").dnn.NMSBoxesRotated, rectangles, scores.tolist(), 0.0, 0.5)
    else:
        labels = None if labels is None else labels.to(device)
        run = functools.partial(rotloss.nms, boxes.to(device), scores.to(device), 0.5, labels)
    measure("NMS", cell, contender, run, threads=1 if contender == "one thread" else 2)


@pytest.mark.parametrize("way", ["nms", "one view", "four views"])
@pytest.mark.parametrize("count", [300, 2000, 20_000, 200_000])
def test_fuse(measure: Function, device: str, count: int, way: str) -> None:
    arguments = *(x.to(device) for x in scenes.detections(count)), 0.5
    views = {"views": torch.arange(count, device=device) * 4 // count, "view_count": 4} if way == "four views" else {}
    function: Function = rotloss.nms if way == "nms" else rotloss.fuse
    measure("fusion", f"{count:,}", way, functools.partial(function, *arguments, **views))


@pytest.mark.parametrize("count", [3000, 30_000])
def test_nms_in_a_marina(measure: Function, device: str, count: int) -> None:
    boxes, scores = (x.to(device) for x in scenes.marina(count))
    measure("NMS of long, parallel boxes", f"{count:,}", "rotloss", functools.partial(rotloss.nms, boxes, scores, 0.5))


@pytest.mark.parametrize("way", ["2D", "cuboid"])
@pytest.mark.parametrize("cell", ["dense 2000 x 2000", "sparse 2000 x 2000", "NMS of 20,000"])
def test_cuboids(measure: Function, device: str, cell: str, way: str) -> None:
    def lifted(boxes: Tensor, seed: int = 0) -> Tensor:
        return (boxes if way == "2D" else scenes.raised(boxes, seed)).to(device)

    lib: Any = rotloss if way == "2D" else rotloss.cuboid
    if cell in MATRICES:
        n, m, extent = MATRICES[cell]
        run = functools.partial(
            lib.box_iou, lifted(scenes.scattered(n, extent)), lifted(scenes.scattered(m, extent, 1), 1)
        )
    else:
        boxes, scores = scenes.detections(20_000)
        run = functools.partial(lib.nms, lifted(boxes), scores.to(device), 0.5)
    measure("cuboids", cell, way, run)


@pytest.mark.parametrize("contender", ["rotloss", "vision3d"])
@pytest.mark.parametrize(("kind", "extent"), [("dense", 10), ("sparse", 4000)])
def test_cuboid_peer(measure: Function, kind: str, extent: int, contender: str) -> None:
    a, b = (scenes.raised(scenes.scattered(200, extent, seed), seed) for seed in (0, 1))
    run: Function = functools.partial(rotloss.cuboid.box_iou, a, b)
    if contender == "vision3d":  # its package needs Python 3.12, but its operator does not
        package = importlib.util.find_spec("vision3d") or pytest.skip("needs vision3d")
        torch.ops.load_library(f"{Path(str(package.origin)).parent}/_C.abi3.so")

        def corners(boxes: Tensor) -> Tensor:
            outline = rotloss.box_convert(rotloss.cuboid.footprint(boxes), "rotloss", "corners").repeat(1, 2, 1)
            z = boxes[:, 2:3] + boxes[:, 5:6] * torch.tensor([-0.5] * 4 + [0.5] * 4)
            return torch.cat([outline, z[..., None]], -1)

        expected, run = run(), functools.partial(torch.ops.vision3d.iou_box3d, corners(a), corners(b))
        assert (run()[1] - expected).abs().mean() < 1e-3
    measure("cuboid IoU of 200 x 200", kind, contender, run)


def plain_points_in_boxes(points: Tensor, boxes: Tensor) -> Tensor:
    """As an assigner would write it, with no care for rounding or NaN."""
    x, y, w, h, angle = boxes.unbind(-1)
    dx, dy, cos, sin = points[:, :1] - x, points[:, 1:] - y, angle.cos(), angle.sin()
    return ((dx * cos + dy * sin).abs() <= w / 2) & ((dy * cos - dx * sin).abs() <= h / 2)


@pytest.mark.parametrize("contender", ["rotloss", "plain PyTorch", "reference"])
def test_points_in_boxes(measure: Function, device: str, contender: str) -> None:
    """The anchors of a 1024-pixel image at strides 8, 16 and 32."""
    lines = [torch.arange(stride / 2, 1024, stride) for stride in (8, 16, 32)]
    points = torch.cat([torch.cartesian_prod(line, line) for line in lines]).to(device)
    functions: dict[str, Function] = {
        "rotloss": rotloss.points_in_boxes,
        "plain PyTorch": plain_points_in_boxes,
        "reference": rotloss.reference.points_in_boxes,
    }
    run = functools.partial(functions[contender], points, scenes.scattered(200, 1024).to(device))
    measure("points in boxes", "21,504 x 200", contender, run)


class Suppress(torch.nn.Module):
    def forward(self, boxes: Tensor, scores: Tensor) -> Tensor:
        return rotloss.nms(boxes, scores, 0.5)


@pytest.mark.parametrize("per_object", [10, 300])
def test_exported_nms(measure: Function, per_object: int) -> None:
    onnxruntime = pytest.importorskip("onnxruntime")
    boxes, scores = scenes.detections(300, per_object)
    model: Any = torch.onnx.export(Suppress().eval(), (boxes, scores), dynamo=True, verbose=False)
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = 1
    session = onnxruntime.InferenceSession(model.model_proto.SerializeToString(), options)
    run = functools.partial(session.run, None, {"boxes": boxes.numpy(), "scores": scores.numpy()})
    measure("exported NMS of 300, one thread", f"clusters of {per_object}", "onnxruntime", run)


@pytest.mark.parametrize("contender", ["rotloss", "torchvision", "OpenCV"])
@pytest.mark.parametrize("count", [37, 50_000])
@pytest.mark.parametrize("task", ["to corners", "from corners", "normalize"])
def test_converters(measure: Function, device: str, task: str, count: int, contender: str) -> None:
    boxes = scenes.scattered(count).to(device)
    corners = rotloss.box_convert(boxes, "rotloss", "corners")
    run: Function
    match contender, task:
        case "rotloss", "to corners":
            run = functools.partial(rotloss.box_convert, boxes, "rotloss", "corners")
        case "rotloss", "from corners":
            run = functools.partial(rotloss.box_convert, corners, "corners", "rotloss")
        case "rotloss", "normalize":
            run = functools.partial(rotloss.normalize_boxes, boxes, "le90")
        case "torchvision", "to corners":  # its way back assumes a rectangle with ordered corners
            run = functools.partial(pytest.importorskip("torchvision.ops").box_convert, boxes, "cxcywhr", "xyxyxyxy")
        case "OpenCV", "from corners":
            enclose, quads = pytest.importorskip("cv2").minAreaRect, corners.cpu().numpy()
            run = lambda: [enclose(quad) for quad in quads]  # noqa: E731
        case _:
            pytest.skip("no such operation")
    measure("converters", f"{task}, {count:,}", contender, run)


@pytest.mark.parametrize("contender", ["rotloss", "torch"])
def test_import(measure: Function, contender: str) -> None:
    command = [sys.executable, "-c", f"import {contender}"]
    measure("import", "a new interpreter", contender, functools.partial(subprocess.run, command, check=True))
