"""The scores as Markdown, in points."""

from collections.abc import Iterator, Mapping, Sequence
from statistics import mean, stdev

from loss_study import plan
from loss_study.results import Scores
from loss_study.runs import Arm, Run

_TITLES = {"squares": "Squares", "hrsc": "HRSC", "nwpu": "NWPU", "yolo": "Ultralytics", "bwp": "BWP-Det"}


def _label(arm: Arm) -> str:
    notes = [*(["exact assigner"] if arm.exact_assigner else []), *([f"gain x{arm.gain:g}"] if arm.gain != 1 else [])]
    return ", ".join([f"`{arm.loss}`", *notes])


def _markdown(heading: Sequence[str], rows: Iterator[list[str]]) -> str:
    first, *rest = (f"| {' | '.join(row)} |" for row in (heading, *rows))
    return "\n".join([first, "|---" * len(heading) + "|", *rest])


def _screening(runs: Sequence[Run], results: Mapping[Run, Scores]) -> Iterator[list[str]]:
    for arm in dict.fromkeys(run.arm for run in runs):
        scores = {run.data: 100 * results[run]["map"] for run in runs if run.arm == arm}
        cells = [f"{scores[data]:.1f}" if data in scores else "" for data in plan.DATA]
        yield [_label(arm), *cells, f"{mean(scores.values()):.1f}" if all(cells) else ""]


def _confirmation(runs: Sequence[Run], results: Mapping[Run, Scores], baseline: Arm) -> Iterator[list[str]]:
    for data in plan.DATA:
        for arm in dict.fromkeys(run.arm for run in runs):
            pairs = [(run, run._replace(arm=baseline)) for run in runs if (run.data, run.arm) == (data, arm)]
            scores = [(results[run], results[other]) for run, other in pairs if other in results]
            if len(scores) == len(plan.SEEDS):
                means = [f"{100 * mean(own[key] for own, _ in scores):.1f}" for key in ("map50", "map75", "map")]
                gains = [100 * (own["map"] - other["map"]) for own, other in scores]
                difference = "" if arm == baseline else f"{mean(gains):+.1f} ± {stdev(gains):.1f}"
                yield [_TITLES[data], _label(arm), *means, difference]


def tables(results: Mapping[Run, Scores]) -> dict[str, str]:
    """Each host's two tables, by title. A confirmed row appears when all its seeds have run."""
    found = {}
    for host in plan.HOSTS:
        screen, confirm = (
            [run for run in plan.runs() if (run.host, run.stage) == (host, stage) and run in results]
            for stage in ("screen", "confirm")
        )
        heading = ["Data", "Box loss", "mAP50", "mAP75", "mAP50-95", "Paired difference"]
        found[f"{_TITLES[host]}, test"] = _markdown(heading, _confirmation(confirm, results, plan.BASELINES[host]))
        heading = ["Box loss", *(_TITLES[data] for data in plan.DATA), "Mean"]
        found[f"{_TITLES[host]}, screening"] = _markdown(heading, _screening(screen, results))
    return found
