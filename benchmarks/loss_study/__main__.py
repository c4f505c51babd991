"""Run what remains of the loss study, and print its tables.

    python -m benchmarks.loss_study                                  the published scores
    python -m benchmarks.loss_study --data DATA --scores new.jsonl   measure them again

DATA holds hrsc/train, hrsc/val and nwpu, each with images/ and labelTxt/. A stopped study goes on when the command is
given again. It takes one core; give the command once for each core that it may use.
"""

import argparse
from pathlib import Path

import benchmarks.offline  # noqa: F401

from bwpdet.cli import exit_on_error

from benchmarks.loss_study import plan, results
from benchmarks.loss_study.execute import execute
from benchmarks.loss_study.tables import tables


@exit_on_error()
def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--data", type=Path, help="without it, nothing is trained")
    parser.add_argument("--scores", type=Path, default=results.PUBLISHED, help="default: the published file")
    parser.add_argument("--work", type=Path, default=Path("runs/loss-study"), help="default: %(default)s")
    args = parser.parse_args()
    if args.data:
        execute(plan.runs(), args.data, args.work.absolute(), args.scores)
    done = results.read(args.scores)
    for title, table in tables(done).items():
        print(f"\n{title}\n\n{table}")
    hours = sum(scores["cpu_seconds"] for scores in done.values()) / 3600
    print(f"\n{len(done.keys() & plan.runs())} of {len(plan.runs())} runs are done, in {hours:.1f} core-hours")


if __name__ == "__main__":
    main()
