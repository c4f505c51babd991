"""Run what remains of the GWD study, and print its table.

    python -m benchmarks.gwd_study                                  the published scores
    python -m benchmarks.gwd_study --data HRSC --scores new.jsonl   measure them again

HRSC holds train and val, each with images/ and labelTxt/. Training needs MMRotate, and takes one core. A stopped study
goes on from its last whole epoch when the command is given again.
"""

import argparse
from pathlib import Path

from bwpdet.cli import exit_on_error

from benchmarks.gwd_study import results
from benchmarks.gwd_study.table import table


@exit_on_error()
def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--data", type=Path, help="without it, nothing is trained")
    parser.add_argument("--scores", type=Path, default=results.PUBLISHED, help="default: the published file")
    parser.add_argument("--work", type=Path, default=Path("runs/gwd-study"), help="default: %(default)s")
    args = parser.parse_args()
    if args.data:
        from benchmarks.gwd_study.execute import execute  # the table alone needs no MMRotate

        execute(args.data, args.work.absolute(), args.scores)
    print(table(results.read(args.scores)))


if __name__ == "__main__":
    main()
