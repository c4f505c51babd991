"""The losses and the discretizer, forward plus backward unless a cell says otherwise."""

import functools
import math
from collections.abc import Callable
from typing import Any

import pytest
import torch
from bwpdet.data.dota import read_dota
from torch import Tensor

import rotloss
from benchmarks import scenes

Function = Callable[..., Any]

LOSSES = ["jiou", "gwd", "smooth_l1", "kld", "probiou", "kfiou", "iou", "diou", "giou"]
MODULES = {name.lower(): getattr(rotloss, name) for name in rotloss.__all__}
INTERFACES = [
    "module", "forward only", "sum", "none", "row weights", "column weights", "1% weighted", "target gradient",
    "float64", "bfloat16", "float16", "sliced", "broadcast", "torch.compile", "vmap", "one thread",
]  # fmt: skip
KINDS = ["usual", "real", "disjoint", "thin", "upright", "zero size", "denormal", "NaN"]

make_pairs = functools.lru_cache(1)(scenes.pairs)


def loss(name: str) -> Function:
    """The floor is torch's own smooth_l1_loss on the same boxes, and never pays for weights."""
    function: Function = torch.nn.functional.smooth_l1_loss if name == "floor" else getattr(rotloss, f"{name}_loss")
    return function


def step(function: Function, pred: Tensor, target: Tensor, **options: Any) -> Function:
    pred = pred.detach().requires_grad_()
    value = function(pred, target, **options)
    upstream = torch.ones_like(value) if value.ndim else None

    def run() -> None:
        pred.grad = target.grad = None
        function(pred, target, **options).backward(upstream)

    return run


def compiled(function: Function) -> Function:
    torch.compiler.reset()
    return torch.compile(lambda pred, target: function(pred, target), fullgraph=True, dynamic=False)


@pytest.mark.parametrize("name", ["floor", *LOSSES])
@pytest.mark.parametrize("count", [1, 37, 256, 1000, 16_384, 50_000, 1_000_000, 10_000_000])
def test_sizes(measure: Function, device: str, count: int, name: str) -> None:
    pred, target = (x.to(device) for x in make_pairs(count))
    measure("sizes", f"{count:,}", name, step(loss(name), pred, target))


@pytest.mark.parametrize("way", ["rotloss", "eager", "compiled"])
@pytest.mark.parametrize(
    ("name", "count"),
    [(name, count) for name in LOSSES for count in ([256, 16_384, 1_000_000] if name in ("jiou", "gwd") else [16_384])],
)
def test_reference(measure: Function, device: str, name: str, count: int, way: str) -> None:
    function = loss(name) if way == "rotloss" else getattr(rotloss.reference, f"{name}_loss")
    pred, target = (x.to(device) for x in make_pairs(count))
    function = compiled(function) if way == "compiled" else function
    measure("reference", f"{name}, {count:,}", way, step(function, pred, target))


@pytest.mark.parametrize("way", ["rotloss", "eager", "compiled"])
@pytest.mark.parametrize("name", ["jiou n=720", "polar_radii"])
def test_720_directions(measure: Function, device: str, name: str, way: str) -> None:
    lib: Any = rotloss if way == "rotloss" else rotloss.reference
    function = (lambda p, t: lib.polar_radii(p)) if name == "polar_radii" else functools.partial(lib.jiou_loss, n=720)
    pred, target = (x.to(device) for x in make_pairs(16_384))
    measure(
        "reference", f"{name}, 16,384", way, step(compiled(function) if way == "compiled" else function, pred, target)
    )


@pytest.mark.parametrize("way", ["rotloss", "eager", "compiled"])
@pytest.mark.parametrize("count", [256, 16_384])
@pytest.mark.parametrize("peer", ["Ultralytics ProbIoU", "MMRotate GWD"])
def test_peers(measure: Function, device: str, peer: str, count: int, way: str) -> None:
    if peer == "MMRotate GWD":
        ours, theirs = loss("gwd"), pytest.importorskip("mmrotate.models.losses").GDLoss("gwd")
    else:
        probiou = pytest.importorskip("ultralytics.utils.metrics").probiou
        ours, theirs = loss("probiou"), lambda pred, target: (1 - probiou(pred, target)).mean()
    torch.compiler.reset()
    function = {"rotloss": ours, "eager": theirs, "compiled": torch.compile(theirs, dynamic=False)}[way]
    pred, target = (x.to(device) for x in make_pairs(count))
    measure("peer losses", f"{peer}, {count:,}", way, step(function, pred, target))


@pytest.mark.filterwarnings("ignore:Using a target size")
@pytest.mark.parametrize("name", ["floor", *LOSSES])
@pytest.mark.parametrize("interface", INTERFACES)
@pytest.mark.parametrize("count", [1000, 200_000])
def test_interfaces(measure: Function, device: str, count: int, interface: str, name: str) -> None:
    pred, target = (x.to(device) for x in make_pairs(count))
    function = plain = loss(name)
    options: dict[str, Any] = {}
    weight = torch.rand(count, 5, generator=torch.Generator().manual_seed(0)).to(device)
    match interface:
        case "module":
            function = torch.nn.SmoothL1Loss() if name == "floor" else MODULES[name.replace("_", "") + "loss"]()
        case "sum" | "none":
            options = {"reduction": interface}
        case "row weights" if name != "floor":
            options = {"weight": weight[:, 0].contiguous()}
        case "column weights" if name != "floor":
            options = {"weight": weight}
        case "1% weighted" if name != "floor":
            options = {"weight": (weight[:, 0] < 0.01).float(), "avg_factor": count / 100}
        case "target gradient":
            target = target.detach().requires_grad_()
        case "float64" | "bfloat16" | "float16":
            pred, target = (x.to(getattr(torch, interface)) for x in (pred, target))
        case "sliced":
            pred, target = (torch.cat([x, x], -1)[:, :5] for x in (pred, target))
        case "broadcast":
            target = target[:1]
        case "torch.compile":
            function = compiled(function)
        case "vmap":
            function, pred, target = torch.vmap(plain), pred.view(10, -1, 5), target.view(10, -1, 5)
    run = (
        functools.partial(function, pred, target)
        if interface == "forward only"
        else step(function, pred, target, **options)
    )
    measure(f"interfaces, {count:,} pairs", interface, name, run, threads=1 if interface == "one thread" else 2)


@pytest.mark.parametrize("shape", [(), (8, 900, 300), (16, 21_504, 200)], ids=str)
@pytest.mark.parametrize("name", LOSSES)
def test_matrices(measure: Function, device: str, name: str, shape: tuple[int, ...]) -> None:
    pred, target = make_pairs(16_384)
    if shape:
        batch, n, m = shape
        pred, target = scenes.scattered(batch * n).view(batch, n, 1, 5), target[: batch * m].view(batch, 1, m, 5)
    run = step(loss(name), pred.to(device), target.to(device), reduction="none")
    label = " x ".join(f"{size:,}" for size in shape) or "rows"
    measure("matrices, for each 16,384 pairs", name, label, run, calls=math.prod(shape) / 16_384 if shape else 1)


@pytest.mark.parametrize("way", ["2D", "cuboid"])
@pytest.mark.parametrize("name", ["iou", "giou", "diou"])
@pytest.mark.parametrize("count", [256, 16_384, 1_000_000])
def test_cuboid_losses(measure: Function, device: str, count: int, name: str, way: str) -> None:
    pred, target = (x if way == "2D" else scenes.raised(x, seed) for seed, x in enumerate(make_pairs(count)))
    function = loss(name) if way == "2D" else getattr(rotloss.cuboid, f"{name}_loss")
    measure("cuboids", f"{name}, {count:,}", way, step(function, pred.to(device), target.to(device)))


@pytest.mark.parametrize("name", ["floor", *LOSSES])
@pytest.mark.parametrize("kind", KINDS)
def test_kinds_of_box(measure: Function, device: str, pytestconfig: pytest.Config, kind: str, name: str) -> None:
    pred, target = (x.clone() for x in make_pairs(50_000))
    match kind:
        case "real":
            folder = pytestconfig.getoption("--labels") or pytest.skip("needs --labels")
            corners = torch.cat([torch.from_numpy(read_dota(path).corners) for path in sorted(folder.glob("*.txt"))])
            target = rotloss.box_convert(corners.float(), "corners", "rotloss")[torch.arange(50_000) % len(corners)]
            pred = scenes.jittered(target)
        case "disjoint":
            pred = pred.roll(1, 0)
        case "thin":
            pred, target = scenes.pairs(50_000, max_aspect=1000)
        case "upright":
            pred[:, 4] = target[:, 4] = 0
        case "zero size":
            pred[:, 3] = 0
        case "denormal":
            pred, target = pred * 1e-42, target * 1e-42
        case "NaN":
            pred[::2] = math.nan
    measure("kinds of box, 50,000 pairs", kind, name, step(loss(name), pred.to(device), target.to(device)))
