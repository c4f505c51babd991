"""Trainings that test the BWP-Det paper's claims: its model on NWPU VHR-10, and its ablation of JIoU.

They need a GPU, or days of one core. None of them has a published score.
"""

from collections.abc import Iterator, Sequence
from statistics import mean, stdev
from typing import Any

from benchmarks.detector_study.models import FUSION, NMS, TURNS, USUAL_METHODS, Model
from benchmarks.detector_study.plan import SMALL_BWP
from benchmarks.detector_study.results import Results
from benchmarks.loss_study.tables import markdown

SEEDS = (1, 2, 3)
LOSSES = ("smooth_l1", "jiou")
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

# The ablation's model, as the first two rows of the paper's Table 4 have it, and as train.py's defaults do.
_ABLATION = SMALL_BWP | {"size": 256, "tile": 832, "epochs": 20, "batch_size": 16, "lr": 2e-3}
_FORMS: dict[str, dict[str, Any]] = {
    "paper": {"neck": "centernet", "angle": "direct", "box_loss_options": {"n": 720}},
    "default": {},
}
_FORM_TITLES = {"paper": "The paper's", "default": "`train.py`'s defaults"}


def ablation(form: str, loss: str, seed: int) -> Model:
    """A seed fixes the first weights, the data's order and the augmentation for both losses."""
    settings = _ABLATION | _FORMS[form] | {"box_loss": loss, "seed": seed}
    if loss == "smooth_l1":
        settings["box_loss_options"] = {}
    return Model(f"ablation-{form}-{loss}-{seed}", loss, "bwp", "hrsc", settings, {"test": (NMS,)})


SUBJECTS = [*_RATES, _RESNEXT, *(ablation(form, loss, seed) for seed in SEEDS for form in _FORMS for loss in LOSSES)]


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
    for form, title in _FORM_TITLES.items():
        arms = [[(ablation(form, loss, seed).name, "test") for seed in SEEDS] for loss in LOSSES]
        if all(key in results for arm in arms for key in arm):
            scores = ([[results[key].points(NMS, measure) for key in arm] for arm in arms] for measure in _MEASURES)
            yield [title, *(_paired_change(*both) for both in scores)]


def tables(results: Results) -> dict[str, str]:
    """Markdown by title, in points. A row appears when all that it needs has been measured."""
    measures = list(_MEASURES.values())
    return {
        "ResNeXt-50 on NWPU VHR-10": markdown(["Prediction", "11-point AP50", *measures], _resnext(results)),
        "Its learning rate, on the development images": markdown(["`--lr`", *measures], _rates(results)),
        "From SmoothL1 alone to SmoothL1 and JIoU": markdown(["Model", *measures], _ablations(results)),
    }
