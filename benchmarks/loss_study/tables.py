"""The scores as Markdown, in points."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from statistics import mean, stdev

from benchmarks.loss_study import plan
from benchmarks.loss_study.results import Scores
from benchmarks.loss_study.runs import Arm, Run

_HOSTS = {
    "yolo": "Ultralytics, fine-tuned",
    "yolo-whole": "Ultralytics, from ImageNet",
    "yolo26n": "YOLO26n, from random weights",
    "bwp": "BWP-Det, fine-tuned",
}
_DATA = {"squares": "Squares", "hrsc": "HRSC", "nwpu": "NWPU"}
_METRICS = {"map50": "mAP50", "map75": "mAP75", "map": "mAP50-95"}


def _label(arm: Arm) -> str:
    notes = [*(["exact assigner"] if arm.exact_assigner else []), *([f"gain x{arm.gain:g}"] if arm.gain != 1 else [])]
    return ", ".join([f"`{arm.loss}`", *notes])


def markdown(heading: Sequence[str], rows: Iterable[list[str]]) -> str:
    first, *rest = (f"| {' | '.join(row)} |" for row in (heading, *rows))
    return "\n".join([first, "|---" * len(heading) + "|", *rest])


def _screening(host: str, results: Mapping[Run, Scores]) -> str:
    runs = [run for run in plan.runs() if (run.stage, run.host) == ("screen", host)]
    heading = ["Box loss", *(_DATA[data] for data in dict.fromkeys(run.data for run in runs))]
    with_mean, rows = len(heading) > 2, []
    for arm in dict.fromkeys(run.arm for run in runs):
        own = [run for run in runs if run.arm == arm]
        if all(run in results for run in own):
            scores = [100 * results[run]["map"] for run in own]
            rows.append([_label(arm), *(f"{score:.1f}" for score in scores + [mean(scores)] * with_mean)])
    return markdown(heading + ["Mean"] * with_mean, rows)


def _confirmation(arm: Arm, results: Mapping[Run, Scores]) -> Iterator[list[str]]:
    runs = [run for run in plan.runs() if run.stage == "confirm" and run.arm == arm]
    for host, data in dict.fromkeys((run.host, run.data) for run in runs):
        pairs = [(run._replace(arm=plan.BASELINES[host]), run) for run in runs if (run.host, run.data) == (host, data)]
        if all(run in results for pair in pairs for run in pair):
            cells = []
            for key in _METRICS:
                before, after = ([100 * results[run][key] for run in side] for side in zip(*pairs, strict=True))
                cells.append(f"{mean(before):.1f} → {mean(after):.1f}")
            gains = [100 * (results[ours]["map"] - results[other]["map"]) for other, ours in pairs]
            yield [_HOSTS[host], _DATA[data], *cells, f"{mean(gains):+.1f} ± {stdev(gains):.1f}"]


def tables(results: Mapping[Run, Scores]) -> dict[str, str]:
    """The tables, by title. A row appears when all its runs have a score."""
    heading = ["Host", "Data", *_METRICS.values(), "Paired difference"]
    return {
        "The baseline and the default, on the test images": markdown(heading, _confirmation(plan.DEFAULT, results)),
        **{f"Screening: {_HOSTS[host]}": _screening(host, results) for host in ("yolo", "yolo26n", "bwp")},
        "The baseline and the default with a squared score target": markdown(
            heading, _confirmation(plan.RUNNER_UP, results)
        ),
    }
