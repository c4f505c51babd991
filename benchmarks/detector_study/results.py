"""The file of scores: a line of JSON for each model and set of images."""

import json
from collections.abc import Iterable
from pathlib import Path
from typing import NamedTuple

from benchmarks.detector_study.bootstrap import Estimate
from benchmarks.detector_study.models import Method

PUBLISHED = Path(__file__).with_name("scores.jsonl")


class Row(NamedTuple):
    """What was measured for one model, or one kind of noise, on one set of images."""

    name: str
    split: str  # "dev", "test", or "crowded" for those of the test images that are
    images: int
    scores: dict[str, dict[str, float]]  # by method, then by measure
    gains: dict[str, Estimate]  # in mAP50-95, by `gain_name`
    eleven_point: dict[str, Estimate]  # by method: mAP50 as evaluate.py and the paper count it

    def points(self, method: Method, measure: str = "AP") -> float:
        """A score, out of 100."""
        return 100 * self.scores[method.name][measure]


Results = dict[tuple[str, str], Row]  # by name and split


def gain_name(before: Method, after: Method) -> str:
    """The key of a comparison."""
    return f"{after.name} over {before.name}"


def read(path: Path) -> Results:
    """A file that does not exist holds no rows."""
    results = {}
    for line in path.read_text().splitlines() if path.exists() else []:
        fields = json.loads(line)
        for key in ("gains", "eleven_point"):
            fields[key] = {name: Estimate(*numbers) for name, numbers in fields[key].items()}
        row = Row(**fields)
        results[row.name, row.split] = row
    return results


def append(path: Path, rows: Iterable[Row]) -> None:
    """Add all of a model's rows in one write, so that several processes can share the file."""
    lines = "".join(json.dumps(row._asdict()) + "\n" for row in rows)
    with path.open("a") as file:
        file.write(lines)
