"""The study's tables as Markdown, in points. A row appears when all that it needs has been measured."""

from collections.abc import Iterator
from statistics import mean

from benchmarks.detector_study import plan
from benchmarks.detector_study.crowds import NOISES
from benchmarks.detector_study.models import FUSION, NMS, NMS_FREE, SHARPER, TURNS, TURNS_BY_NMS, Method, Model
from benchmarks.detector_study.results import Results, Row, gain_name
from benchmarks.loss_study.tables import markdown

_DATA = {"hrsc": "HRSC", "nwpu": "NWPU", "squares": "Squares"}
_GAINS = {"Fusion": (NMS, FUSION), "Four turns": (NMS, TURNS), "Over the same turns by NMS": (TURNS_BY_NMS, TURNS)}


def _gain(row: Row, before: Method, after: Method) -> str:
    return row.gains[gain_name(before, after)].in_points()


def _measured(results: Results, split: str, method: Method = FUSION) -> Iterator[tuple[Model, Row]]:
    for model in plan.MODELS:
        if (row := results.get((model.name, split))) and method.name in row.scores:
            yield model, row


def _gains(results: Results, split: str) -> Iterator[list[str]]:
    for model, row in _measured(results, split):
        gains = [_gain(row, *pair) for pair in _GAINS.values()]
        yield [model.title, _DATA[model.data], f"{row.points(NMS):.1f}", *gains]


def _mean_gains(results: Results) -> Iterator[list[str]]:
    if rows := [row for model, row in _measured(results, "test") if model.data != "squares"]:
        gains = [mean(row.gains[gain_name(*pair)].value for row in rows) for pair in _GAINS.values()]
        baseline = mean(row.points(NMS) for row in rows)
        yield ["Mean", "Real images", f"{baseline:.1f}", *(f"{100 * gain:+.1f}" for gain in gains)]


def _heads(results: Results) -> Iterator[list[str]]:
    for split, title in (("dev", "Development"), ("test", "Test")):
        for model, row in _measured(results, split, NMS_FREE):
            scores = [f"{row.points(method):.1f}" for method in (NMS_FREE, NMS, FUSION)]
            yield [title, _DATA[model.data], *scores, _gain(row, NMS_FREE, FUSION)]


def _noises(results: Results) -> Iterator[list[str]]:
    for noise in NOISES:
        if row := results.get((noise.name, "test")):
            yield [
                noise.title,
                f"{row.points(NMS):.1f}",
                *(_gain(row, NMS, method) for method in (FUSION, SHARPER[-1])),
            ]


def _weights(results: Results) -> Iterator[list[str]]:
    for model, row in _measured(results, "dev"):
        yield [model.title, _DATA[model.data], *(_gain(row, FUSION, method) for method in SHARPER)]


def tables(results: Results) -> dict[str, str]:
    """By title."""
    heading = ["Model", "Data", "NMS", *_GAINS]
    return {
        "Gains in mAP50-95": markdown(heading, [*_gains(results, "test"), *_mean_gains(results)]),
        "YOLO26's heads": markdown(
            ["Images", "Data", "NMS-free", "Dense, NMS", "Dense, fusion", "Fusion over NMS-free"], _heads(results)
        ),
        "Moored ships": markdown(heading, _gains(results, "crowded")),
        "Made-up candidates for DOTA's labels": markdown(
            ["Candidates", "NMS", "Fusion", "Weighted by score⁴"], _noises(results)
        ),
        "Sharper weights, on the development images": markdown(
            ["Model", "Data", "Score²", "Score⁴"], _weights(results)
        ),
    }
