"""Prints the times of the CUDA kernels, in microseconds.

"call" is the median time of a call with a wait for the GPU after it. "kernels" is the GPU's own time for one call,
summed by torch's profiler. That slows launches from its first use on, so all calls are timed and printed first.
"""

import argparse
import os
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Iterator
from functools import partial
from typing import Any

import torch
from torch import Tensor
from torch.profiler import ProfilerActivity, profile

import rotloss
from benchmarks import scenes

Function = Callable[..., Any]
Cells = Iterator[tuple[str, Function]]

LOSSES = [name for name in rotloss.__all__ if name.endswith("_loss")]


def step(function: Function, pred: Tensor, target: Tensor, **options: Any) -> Function:
    pred = pred.detach().requires_grad_()
    value = function(pred, target, **options)
    upstream = torch.ones_like(value)
    return lambda: torch.autograd.grad(function(pred, target, **options), pred, upstream)


def pairs(count: int) -> list[Tensor]:
    return [x.cuda() for x in scenes.pairs(count)]


def losses() -> Cells:
    """Forward and backward. The copy moves as many bytes as a loss must: two boxes in and one out."""
    for count in (256, 16_384, 1_000_000, 10_000_000):
        pred, target = pairs(count)
        source = torch.rand(count * 15 // 2, device="cuda")
        yield f"copy, {count:,}", partial(torch.empty_like(source).copy_, source)
        yield f"torch's smooth_l1_loss, {count:,}", step(torch.nn.functional.smooth_l1_loss, pred, target)
        for name in LOSSES:
            yield f"{name}, {count:,}", step(getattr(rotloss, name), pred, target)


def reference() -> Cells:
    for name in ("jiou_loss", "gwd_loss", "diou_loss"):
        for count in (16_384, 1_000_000):
            twin = getattr(rotloss.reference, name)
            yield f"{name}, {count:,}", step(getattr(rotloss, name), *pairs(count))
            yield "  its eager reference", step(twin, *pairs(count))
            yield "  its compiled reference", step(torch.compile(twin, fullgraph=True, dynamic=False), *pairs(count))


def operands() -> Cells:
    pred, target = pairs(1_000_000)
    yield "jiou_loss, 1,000,000", step(rotloss.jiou_loss, pred, target)
    yield "  sliced", step(rotloss.jiou_loss, *(torch.cat([x, x[:, :2]], -1)[:, :5] for x in (pred, target)))
    yield "  float16", step(rotloss.jiou_loss, pred.half(), target.half())
    yield "  bfloat16", step(rotloss.jiou_loss, pred.bfloat16(), target.bfloat16())
    yield "  float64", step(rotloss.jiou_loss, pred.double(), target.double())
    yield "  unreduced", step(rotloss.jiou_loss, pred, target, reduction="none")
    for batch, n, m in ((8, 900, 300), (16, 21_504, 200)):
        a, b = pred[: batch * n].view(batch, n, 1, 5), target[: batch * m].view(batch, 1, m, 5)
        yield f"giou_loss, {batch} x {n:,} x {m}", step(rotloss.giou_loss, a, b, reduction="none")
    for count in (300, 2048, 8192, 8193, 16_384):  # a warp takes each pair up to 8,192
        yield f"jiou_loss n=720, {count:,}", step(rotloss.jiou_loss, *pairs(count), n=720)
    yield "polar_radii, 16,384", step(lambda p, _: rotloss.polar_radii(p), *pairs(16_384))


def pairwise() -> Cells:
    matrices = [
        ("dense", 2000, 2000, 10),
        ("crowded", 2000, 2000, 500),
        ("sparse", 2000, 2000, 4000),
        ("sparse", 20_000, 200, 4000),
        ("sparse", 6300, 6300, 12_600),
        ("sparse", 20_000, 20_000, 20_000),
        ("sparse", 5, 2_000_000, 1000),
        ("sparse", 2_000_000, 5, 1000),
    ]
    for kind, n, m, extent in matrices:
        a, b = scenes.scattered(n, extent).cuda(), scenes.scattered(m, extent, seed=1).cuda()
        yield f"box_iou, {kind} {n:,} x {m:,}", partial(rotloss.box_iou, a, b)
        yield "  writing its output", partial(a.new_ones, n, m)
        first = a.clone().requires_grad_()
        value = rotloss.box_iou(first, b)
        yield "  backward", partial(torch.autograd.grad, value, first, torch.ones_like(value), retain_graph=True)


def nms() -> Cells:
    for count, per_object in ((300, 10), (2000, 10), (20_000, 10), (20_000, 1), (20_000, 20_000), (200_000, 10)):
        boxes, scores = (x.cuda() for x in scenes.detections(count, per_object))
        yield f"nms, {count:,} in clusters of {per_object:,}", partial(rotloss.nms, boxes, scores, 0.5)
        yield "  fuse", partial(rotloss.fuse, boxes, scores, 0.5)
        if per_object == 10:
            views = torch.arange(count).cuda() % 4
            yield "  fuse, four views", partial(rotloss.fuse, boxes, scores, 0.5, views=views, view_count=4)
    boxes, scores = (x.cuda() for x in scenes.detections(20_000))
    yield "nms, 20,000 with 80 labels", partial(rotloss.nms, boxes, scores, 0.5, torch.arange(20_000).cuda() % 80)
    boxes, scores = (x.cuda() for x in scenes.marina(20_000))
    yield "nms, a marina of 20,000", partial(rotloss.nms, boxes, scores, 0.5)


def assignment() -> Cells:
    for n, m, extent in ((2000, 2000, 4000), (20, 196_416, 1024), (200_000, 200_000, 60_000)):
        a, b = scenes.scattered(n, extent).cuda(), scenes.scattered(m, extent, seed=1).cuda()
        yield f"sparse.box_iou, {n:,} x {m:,}", partial(rotloss.sparse.box_iou, a, b)

    anchors = scenes.scattered(196_416, 1024).cuda()
    for count in (20, 2000):
        objects = scenes.scattered(count, 1024, seed=1).cuda()
        yield f"max_iou, 196,416 x {count:,}", partial(rotloss.assign.max_iou, anchors, objects)
        yield "  dense box_iou and its maxima", partial(dense_maxima, anchors, objects)

    # YOLO's three levels on eight images of 1024 pixels.
    grids = [(torch.cartesian_prod(*[torch.arange(1024 // step)] * 2) + 0.5) * step for step in (8, 16, 32)]
    points = torch.cat(grids).cuda()
    boxes = scenes.scattered(8 * len(points)).view(8, -1, 5).cuda()
    boxes[..., :2] = points
    scores = torch.rand(8, len(points), 15, device="cuda")
    for count in (3, 500):
        objects = scenes.scattered(8 * count, 1024, seed=1).view(8, count, 5).cuda()
        labels = torch.randint(15, (8, count), device="cuda")
        run = partial(rotloss.assign.task_aligned, scores, boxes, points, objects, labels, stride=8)
        yield f"task_aligned, 8 x 21,504 x {count}", run


def dense_maxima(anchors: Tensor, objects: Tensor) -> object:
    ious = rotloss.box_iou(anchors, objects)
    return ious.max(0), ious.max(1)


def others() -> Cells:
    pred, target = (scenes.raised(x, seed) for seed, x in enumerate(pairs(1_000_000)))
    for name in ("iou_loss", "giou_loss", "diou_loss"):
        yield f"cuboid.{name}, 1,000,000", step(getattr(rotloss.cuboid, name), pred, target)
    for kind, extent in (("dense", 10), ("sparse", 4000)):
        a, b = (scenes.raised(scenes.scattered(2000, extent, seed), seed).cuda() for seed in (0, 1))
        yield f"cuboid.box_iou, {kind} 2,000 x 2,000", partial(rotloss.cuboid.box_iou, a, b)
    boxes, scores = (x.cuda() for x in scenes.detections(20_000))
    yield "cuboid.nms, 20,000 in clusters of 10", partial(rotloss.cuboid.nms, scenes.raised(boxes), scores, 0.5)
    points, boxes = scenes.scattered(21_504)[:, :2].cuda(), scenes.scattered(200, seed=1).cuda()
    yield "points_in_boxes, 21,504 x 200", partial(rotloss.points_in_boxes, points, boxes)
    yield "  its eager reference", partial(rotloss.reference.points_in_boxes, points, boxes)


def call_time(function: Function) -> float:
    times: list[float] = []
    while len(times) < 7 or sum(times[2:]) < 0.05:
        torch.cuda.synchronize()
        start = time.perf_counter()
        function()
        torch.cuda.synchronize()
        times.append(time.perf_counter() - start)
    return 1e6 * statistics.median(times[2:])


def kernel_times(function: Function, repeats: int = 5) -> dict[str, float]:
    with profile(activities=[ProfilerActivity.CUDA]) as profiler:
        for _ in range(repeats):
            function()
        torch.cuda.synchronize()
    return {event.key: event.self_device_time_total / repeats for event in profiler.key_averages()}


FIRST_STEP = """
import time, torch, rotloss
pred, target = torch.rand(2, 1000, 5, device="cuda")
pred.requires_grad_().sum().backward()  # torch's own start is not counted
torch.cuda.synchronize()
start = time.perf_counter()
rotloss.diou_loss(pred, target).backward()
torch.cuda.synchronize()
print(round(1000 * (time.perf_counter() - start)))
"""


def first_step() -> str:
    """In new processes. NVRTC's own cache is switched off."""
    with tempfile.TemporaryDirectory() as home:
        environment = os.environ | {"TORCH_HOME": home, "CUDA_CACHE_DISABLE": "1"}
        cold, warm = (
            int(subprocess.check_output([sys.executable, "-c", FIRST_STEP], env=environment)) for _ in range(2)
        )
    return f"A first step of diou_loss takes {cold:,} ms with its compilation, and {warm:,} ms from the cache"


def main() -> None:
    tables = {table.__name__: table for table in (nms, losses, assignment, pairwise, operands, others, reference)}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--tables", nargs="+", choices=tables, default=list(tables))
    parser.add_argument("--by-kernel", action="store_true", help="give each kernel's time too")
    args = parser.parse_args()
    print(f"{torch.cuda.get_device_name()}, torch {torch.__version__}, NVRTC {rotloss.backends().cuda_version}")
    print(first_step())
    for name in args.tables:
        print(f"\n| {name} | call |\n|---|--:|")
        for label, function in tables[name]():
            print(f"| {label} | {call_time(function):,.0f} |", flush=True)
    for name in args.tables:
        print(f"\n| {name} | kernels |\n|---|--:|")
        for label, function in tables[name]():
            kernels = kernel_times(function)
            parts = [
                f"{key.split('<')[0].split('::')[-1]} {t:.0f}"
                for key, t in kernels.items()
                if args.by_kernel and t >= 1
            ]
            print(f"| {label} | {sum(kernels.values()):,.1f} |", *parts, flush=True)


if __name__ == "__main__":
    main()
