"""The file of scores: a line of JSON for each finished run."""

import json
from pathlib import Path

from benchmarks.loss_study.runs import Arm, Run

PUBLISHED = Path(__file__).with_name("scores.jsonl")
Scores = dict[str, float]


def read(path: Path) -> dict[Run, Scores]:
    """The finished runs. A file that does not exist holds none."""
    results = {}
    for line in path.read_text().splitlines() if path.exists() else []:
        row = json.loads(line)
        row["arm"] = Arm(*(row.pop(name) for name in Arm._fields))
        run = Run(*(row.pop(name) for name in Run._fields))
        results[run] = row
    return results


def append(path: Path, run: Run, scores: Scores) -> None:
    """Add a run in one write, so that several processes can share the file."""
    row = run._asdict()
    row |= row.pop("arm")._asdict()
    with path.open("a") as file:
        file.write(json.dumps(row | scores) + "\n")
