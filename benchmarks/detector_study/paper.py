"""Trainings that test the BWP-Det paper's claims: its model on NWPU VHR-10, and its ablation of JIoU.

The ablation takes ten minutes of one core for each of its nine runs. ResNeXt-50 needs a GPU, or days of one core.
"""

from collections.abc import Iterator, Sequence
from statistics import mean, stdev
from typing import Any

from benchmarks.detector_study.models import FUSION, NMS, TURNS, USUAL_METHODS, Model
from benchmarks.detector_study.plan import SMALL_BWP
from benchmarks.detector_study.results import Results
from benchmarks.loss_study.tables import markdown

SEEDS = (1, 2, 3)
_MEASURES = {"AP50": "AP50", "AP75": "AP75", "AP": "AP50-95"}

# The paper's model, and a screening of its learning rate at a smaller size.
_RESNEXT_SETTINGS = {"scales": [1.0], "epochs": 60, "lr": 5e-4}
_RESNEXT = Model("resnext", "ResNeXt-50", "bwp", "nwpu_vhr10", _RESNEXT_SETTINGS, {"test": USUAL_METHODS})
_RATES = [
    _RESNEXT._replace(
        name=f"resnext-rate-{rate:g}",
        title=f"{rate:g}",
        settings=_RESNEXT_SETTINGS | {"size": 256, "tile": 576, "epochs": 12, "lr": rate},
        methods={"dev": (NMS,)},
        trains_on_dev=False,
    )
    for rate in (1.25e-4, 5e-4, 2e-3)
]

_ABLATION = SMALL_BWP | {"size": 160, "tile": 832, "epochs": 12, "lr": 2e-3}
# What is added to SmoothL1.
_LOSSES: dict[str, dict[str, Any]] = {
    "none": {"box_loss": "smooth_l1"},
    "paper": {"box_loss_options": {"center_weight": 0, "n": 720}},
    "default": {},
}
_JIOU_TITLES = {"paper": "The paper's", "default": "With the centre term"}


def ablation(loss: str, seed: int) -> Model:
    """A seed fixes the first weights, the data's order and the augmentation for every loss."""
    settings = _ABLATION | _LOSSES[loss] | {"seed": seed}
    return Model(f"ablation-{loss}-{seed}", loss, "bwp", "hrsc", settings, {"test": (NMS,)})


SUBJECTS = [*(ablation(loss, seed) for loss in _LOSSES for seed in SEEDS), *_RATES, _RESNEXT]


def _resnext(results: Results) -> Iterator[list[str]]:
    if row := results.get((_RESNEXT.name, "test")):
        for method, title in ((NMS, "One pass, NMS"), (FUSION, "One pass, fusion"), (TURNS, "Four turns, fusion")):
            scores = [f"{row.points(method, measure):.1f}" for measure in _MEASURES]
            yield [title, row.eleven_point[method.name].in_points(sign=""), *scores]


def _rates(results: Results) -> Iterator[list[str]]:
    for model in _RATES:
        if row := results.get((model.name, "dev")):
            yield [model.title, *(f"{row.points(NMS, measure):.1f}" for measure in _MEASURES)]


def _paired_change(before: Sequence[float], after: Sequence[float]) -> str:
    differences = [second - first for first, second in zip(before, after, strict=True)]
    return f"{mean(before):.1f} → {mean(after):.1f} ({mean(differences):+.1f} ± {stdev(differences):.1f})"


def _ablations(results: Results) -> Iterator[list[str]]:
    for jiou, title in _JIOU_TITLES.items():
        arms = [[(ablation(loss, seed).name, "test") for seed in SEEDS] for loss in ("none", jiou)]
        if all(key in results for arm in arms for key in arm):
            scores = ([[results[key].points(NMS, measure) for key in arm] for arm in arms] for measure in _MEASURES)
            yield [title, *(_paired_change(*both) for both in scores)]


def tables(results: Results) -> dict[str, str]:
    """Markdown by title, in points. A row appears when all that it needs has been measured."""
    measures = list(_MEASURES.values())
    return {
        "ResNeXt-50 on NWPU VHR-10": markdown(["Prediction", "11-point AP50", *measures], _resnext(results)),
        "Its learning rate, on the development images": markdown(["`--lr`", *measures], _rates(results)),
        "From SmoothL1 alone to SmoothL1 and JIoU": markdown(["JIoU", *measures], _ablations(results)),
    }
