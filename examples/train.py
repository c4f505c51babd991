"""Train BWP-Det.

python examples/train.py                          generated scenes, no download
python examples/train.py --data DOTA              the paper's recipe, with a centre term in JIoU
python examples/train.py --resume runs/train-1
torchrun --standalone --nproc-per-node 4 examples/train.py --data DOTA
"""

import argparse
from collections.abc import Sequence
from contextlib import ExitStack
from pathlib import Path

from bwpdet.config import add_options, make_config
from bwpdet.devices import choose_device, join_team
from bwpdet.errors import exit_on_error
from bwpdet.runs import resume_run, start_run
from bwpdet.training import Trainer


@exit_on_error()
def main(argv: Sequence[str] | None = None) -> None:
    """Start or resume a run."""
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--out", type=Path, help="new or empty folder for the run (default: runs/train-N)")
    parser.add_argument("--resume", type=Path, metavar="RUN", help="continue the run in this folder, with its options")
    parser.add_argument("--device", help="default: cuda if there is a GPU, else cpu")
    parser.add_argument("--workers", type=int, help="data-loading processes (default: 4 for a GPU, else 0)")
    add_options(parser)
    options = vars(parser.parse_args(argv))
    out, resume, device, workers = (options.pop(name) for name in ("out", "resume", "device", "workers"))
    if resume and (options or out):
        parser.error("--resume continues with the run's own options; only --device and --workers can be given")

    with join_team(choose_device(device)) as team, ExitStack() as held:
        run = team.lead(
            lambda: held.enter_context(resume_run(resume) if resume else start_run(make_config(options), out))
        )
        if workers is None:
            workers = 0 if team.device.type == "cpu" else 4
        Trainer(run, team, workers).fit()
        team.lead(lambda: print(f"checkpoint, metrics and curves are in {run.folder}"))


if __name__ == "__main__":
    main()
