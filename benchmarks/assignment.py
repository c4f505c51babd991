"""Times the sparse functions, the assigners and Ultralytics' criterion against their dense forms, on one thread.

python -m benchmarks.assignment DOTA/labelTxt/P0168.txt DOTA/labelTxt/P0706.txt ...

Each label file is one image of the batch, scaled to fit 1024 pixels. Memory is the rise of the peak resident size,
which only Linux can reset; on a GPU it is that of torch's allocator.
"""

import argparse
import ctypes
import re
import statistics
import time
from collections.abc import Callable, Iterator
from copy import deepcopy
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

import benchmarks.offline  # noqa: F401

import shapely
import torch
from bwpdet.data.dota import read_dota
from torch import Tensor
from torch.nn.utils.rnn import pad_sequence
from torch.utils._pytree import tree_leaves, tree_map_only
from ultralytics.cfg import get_cfg
from ultralytics.nn.tasks import OBBModel
from ultralytics.utils import LOGGER

import rotloss
from benchmarks import scenes
from benchmarks.conftest import keep_freed_memory
from rotloss import assign, sparse
from rotloss.integrations.ultralytics import Recipe
from rotloss.integrations.ultralytics._criterion import branches, install

SIDE, CLASSES = 1024, 15
TURN_SECONDS = 0.2


class Race(NamedTuple):
    name: str
    ours: Callable[[], Any]
    theirs: Callable[[], Any]


def read_scene(path: Path) -> Tensor:
    corners = torch.from_numpy(read_dota(path).corners).float()
    return rotloss.box_convert(corners * SIDE / corners.max().clamp_min(SIDE), "corners", "rotloss")


def models(name: str, device: str) -> tuple[Any, Any]:
    """One new network twice: with the default recipe, and with the stock criterion."""
    torch.manual_seed(0)
    stock = OBBModel(f"{name}-obb.yaml", nc=CLASSES, verbose=False).to(device)
    stock.args = get_cfg()
    ours = deepcopy(stock)
    install(ours, Recipe())
    stock.criterion = stock.init_criterion()
    return ours, stock


def yolo_batch(images: list[Tensor], side: int, device: str) -> dict[str, Tensor]:
    boxes = torch.cat(images) / torch.tensor([side, side, side, side, 1])
    batch = {
        "img": torch.rand(len(images), 3, side, side),
        "batch_idx": torch.cat([torch.full((len(image),), float(i)) for i, image in enumerate(images)]),
        "cls": torch.randint(CLASSES, (len(boxes), 1)).float(),
        "bboxes": boxes,
    }
    return {name: x.to(device) for name, x in batch.items()}


def assigner(images: list[Tensor], device: str) -> Iterator[Race]:
    points, strides = scenes.anchor_points(SIDE)
    objects = pad_sequence(images, batch_first=True)
    scores, boxes = torch.rand(len(images), len(points), CLASSES), scenes.untrained_boxes(points, strides, len(images))
    labels, is_object = torch.randint(CLASSES, (*objects.shape[:2], 1)).float(), objects.any(2, keepdim=True).float()
    inputs = [x.to(device) for x in (scores, boxes, points, labels, objects, is_object, strides.flatten())]
    ours, stock = (partial(branches(model.criterion)[0].assigner, *inputs) for model in models("yolo26n", device))
    yield Race("Task-aligned assignment; stock", ours, stock)


def criterion_race(title: str, name: str, images: list[Tensor], side: int, device: str) -> Race:
    ours, stock = models(name, device)
    batch = yolo_batch(images, side, device)
    with torch.no_grad():  # one image's outputs stand for all
        outputs = stock(batch["img"][:1])
    outputs = tree_map_only(Tensor, lambda x: torch.cat([x] * len(images)).requires_grad_(), outputs)

    def run(model: Any) -> None:
        torch.autograd.grad(model.criterion(outputs, batch)[0].sum(), tree_leaves(outputs), allow_unused=True)

    return Race(f"{name}'s criterion, {title}; stock", partial(run, ours), partial(run, stock))


def criterion(images: list[Tensor], device: str) -> Iterator[Race]:
    for name in ("yolo26n", "yolo11n"):
        yield criterion_race("the scenes", name, images, SIDE, device)


def few_objects(images: list[Tensor], device: str) -> Iterator[Race]:
    for name in ("yolo26n", "yolo11n"):
        for title, scale in (("small", 1), ("large", 6)):
            boxes = scenes.scattered(16 * 3, 640) * torch.tensor([1, 1, scale, scale, 1])
            yield criterion_race(f"16 images of 640 with 3 {title} objects", name, list(boxes.split(3)), 640, device)


def step(images: list[Tensor], device: str) -> Iterator[Race]:
    batch = yolo_batch(images, SIDE, device)

    def run(model: Any, optimizer: torch.optim.Optimizer) -> None:
        model(batch)[0].sum().backward()
        optimizer.step()
        optimizer.zero_grad()

    ours, stock = (partial(run, model, torch.optim.AdamW(model.parameters())) for model in models("yolo26n", device))
    yield Race("yolo26n's training step; stock", ours, stock)


def max_iou(images: list[Tensor], device: str) -> Iterator[Race]:
    anchors, objects = scenes.retinanet_anchors(SIDE).to(device), scenes.scattered(2000, SIDE).to(device)

    def dense() -> Any:
        iou = rotloss.box_iou(objects, anchors)
        return iou.max(0), iou.max(1)

    yield Race("`max_iou`, 196,416 x 2,000; `box_iou` and its maxima", partial(assign.max_iou, anchors, objects), dense)


def box_iou(images: list[Tensor], device: str) -> Iterator[Race]:
    """A box meets about one other, whatever their number."""
    small, large = ([scenes.scattered(n, 90 * n**0.5, seed) for seed in (0, 1)] for n in (20_000, 200_000))
    polygons: list[Any] = [
        shapely.polygons(rotloss.box_convert(x.double(), "rotloss", "corners").numpy()) for x in large
    ]
    a, b = polygons

    def with_shapely() -> Any:
        rows, columns = shapely.STRtree(b).query(a, predicate="intersects")
        shared = shapely.area(shapely.intersection(a[rows], b[columns]))
        return shared / (shapely.area(a)[rows] + shapely.area(b)[columns] - shared)

    ours_small, ours_large = (partial(sparse.box_iou, *(x.to(device) for x in sets)) for sets in (small, large))
    yield Race("`sparse.box_iou`, 200,000 x 200,000; shapely's STRtree", ours_large, with_shapely)
    yield Race("`sparse.box_iou`, 20,000 x 20,000; itself on 200,000", ours_small, ours_large)


def status_bytes(field: str) -> int:
    return 1024 * int(re.findall(rf"{field}:\s*(\d+)", Path("/proc/self/status").read_text())[0])


def peak_bytes(function: Callable[[], Any], device: str) -> int:
    if device == "cuda":
        function()  # compiles the kernels
        torch.cuda.reset_peak_memory_stats()
        before = torch.cuda.memory_allocated()
        function()
        return torch.cuda.max_memory_allocated() - before
    ctypes.CDLL(None).malloc_trim(0)
    Path("/proc/self/clear_refs").write_text("5")
    before = status_bytes("VmRSS")
    function()
    return status_bytes("VmHWM") - before


def seconds(function: Callable[[], Any], device: str) -> float:
    """The median of the calls in one turn. On the CPU it is the process's own time, so other programs do not count."""
    clock = time.perf_counter if device == "cuda" else time.process_time
    times: list[float] = []
    while sum(times) < TURN_SECONDS:
        start = clock()
        function()
        if device == "cuda":
            torch.cuda.synchronize()
        times.append(clock() - start)
    return statistics.median(times)


def row(race: Race, device: str) -> str:
    """After a call of each for its memory, the two take five turns, or fewer if their calls are long."""
    memories = [peak_bytes(function, device) for function in (race.ours, race.theirs)]
    turns: list[list[float]] = []
    while len(turns) < 5 and sum(map(sum, turns)) < 4:
        turns.append([seconds(function, device) for function in (race.ours, race.theirs)])
    ours, theirs = (statistics.median(times) for times in zip(*turns, strict=True))
    cells = [f"{1e3 * t:,.1f} ms | {memory / 1e6:,.0f} MB" for t, memory in zip((ours, theirs), memories, strict=True)]
    return f"| {race.name} | {' | '.join(cells)} | {theirs / ours:.2f} |"


def main() -> None:
    parts = {part.__name__: part for part in (assigner, criterion, few_objects, step, max_iou, box_iou)}
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("labels", type=Path, nargs="+", help="DOTA label files")
    parser.add_argument("--only", choices=parts, nargs="+", default=list(parts))
    parser.add_argument("--device", choices=["cpu", "cuda"], default="cpu")
    parser.add_argument("--instruction-set", help="one of rotloss.backends().instruction_sets")
    parser.add_argument("--default-heap", action="store_true", help="leave glibc's allocator as programs find it")
    args = parser.parse_args()
    if not args.default_heap:
        keep_freed_memory()
    LOGGER.setLevel("ERROR")
    torch.set_num_threads(1)
    if args.instruction_set:
        rotloss.use_instruction_set(args.instruction_set)
    images = [read_scene(path) for path in args.labels]
    print(
        "| Task; the other | Time | Memory | The other's time | Its memory | Times faster |\n|---|--:|--:|--:|--:|--:|"
    )
    for race in (race for name in args.only for race in parts[name](images, args.device)):
        print(row(race, args.device), flush=True)


if __name__ == "__main__":
    main()
