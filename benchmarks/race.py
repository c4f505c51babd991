"""Races the speed benchmarks against another commit, and prints this checkout's time over that one's for each cell.

python -m benchmarks.race ca71ab1 --instruction-set avx2 -k "pairwise or nms"

The commit is built once, under build/race. Two processes then run this checkout's benchmarks, one with each rotloss,
and take short turns at each cell, so that a machine whose speed drifts treats both alike. Other options go to pytest.
"""

import argparse
import importlib
import io
import multiprocessing
import os
import statistics
import subprocess
import sys
import tarfile
import time
from collections.abc import Callable
from multiprocessing.connection import Connection
from pathlib import Path
from typing import Any

import pytest

ROOT = Path(__file__).resolve().parent.parent
TURN_SECONDS = 0.005
# Contenders that do not run rotloss's kernels, and the one that --threads stands in for.
NOT_RACED = {
    "floor", "eager", "compiled", "reference", "plain PyTorch", "torch", "torchvision", "powerboxes",
    "powerboxes parallel", "powerboxes R-tree", "OpenCV", "vision3d", "one thread",
}  # fmt: skip


def is_raced(item: pytest.Item) -> bool:
    parameters = item.callspec.params.values() if hasattr(item, "callspec") else ()
    return NOT_RACED.isdisjoint(parameters)


def built(commit: str) -> Path:
    """A folder with that commit's files and its CPU extension."""

    def git(*arguments: str) -> bytes:
        return subprocess.run(["git", "-C", ROOT, *arguments], check=True, stdout=subprocess.PIPE).stdout

    name = git("rev-parse", "--verify", "--end-of-options", f"{commit}^{{commit}}").decode().strip()
    folder = ROOT / "build" / "race" / name
    if not any(folder.glob("rotloss/_C.*")):
        with tarfile.open(fileobj=io.BytesIO(git("archive", name))) as archive:
            archive.extractall(folder, filter="data")
        command = [sys.executable, "setup.py", "build_ext", "--inplace"]
        subprocess.run(command, cwd=folder, env=os.environ | {"ROTLOSS_CUDA": "0"}, stdout=sys.stderr, check=True)
    return folder


class Runner:
    """A pytest plugin that runs the tests that it is sent. For each it answers with its cell, takes a turn whenever it
    is sent True, and ends with None. It tells on stderr of a test that fails, as one does that its commit lacks."""

    def __init__(self, connection: Connection, commit: str, threads: int) -> None:
        self.connection, self.commit, self.threads = connection, commit, threads

    def pytest_runtestloop(self, session: pytest.Session) -> bool:
        items = {item.nodeid: item for item in session.items if is_raced(item)}
        self.connection.send(list(items))
        for name in iter(self.connection.recv, None):
            if name in items:
                session.config.hook.pytest_runtest_protocol(item=items[name], nextitem=None)
            self.connection.send(None)
        return True

    def pytest_exception_interact(self, node: pytest.Item | pytest.Collector, call: pytest.CallInfo[Any]) -> None:
        error = call.excinfo.exconly().splitlines()[-1] if call.excinfo else ""
        print(f"{self.commit} cannot run {node.name}: {error}", file=sys.stderr)

    def pytest_pyfunc_call(self, pyfuncitem: pytest.Function) -> None:
        pyfuncitem.funcargs["measure"] = self.measure

    def measure(self, table: str, cell: str, contender: str, function: Callable[[], Any], **_: Any) -> None:
        import torch

        torch.set_num_threads(self.threads)
        # One thread's own time leaves other programs out. The cell of the import runs in another process.
        clock = time.process_time if self.threads == 1 and table != "import" else time.perf_counter
        function()
        self.connection.send(f"{table} | {cell} | {contender}")
        while self.connection.recv():
            times: list[float] = []
            while sum(times) < TURN_SECONDS:
                start = clock()
                function()
                times.append(clock() - start)
            self.connection.send(statistics.median(times))


def serve(folder: Path, runner: Runner, options: list[str]) -> None:
    sys.path.insert(0, str(folder))
    importlib.import_module("rotloss")  # now, since pytest puts this checkout first on the path
    os.environ.update(PYTHONPATH=str(folder), PYTHONSAFEPATH="1")  # for the cell that starts an interpreter
    sys.stdout = io.StringIO()  # pytest's report would break the table
    arguments = [str(ROOT / "benchmarks"), "--continue-on-collection-errors", "--benchmark-disable", *options]
    arguments += ["-W", "ignore:Benchmark fixture was not used"]  # the runner's `measure` stands in for it
    pytest.main(arguments, plugins=[runner])


def race(test: str, runners: list[Connection], turns: int) -> str | None:
    """The test's row of the table. None unless both commits have its cell."""
    for runner in runners:
        runner.send(test)
    cells = [runner.recv() for runner in runners]
    times: list[list[float]] = [[], []]
    for turn in range(turns if all(cells) else 0):
        for i in (turn % 2, 1 - turn % 2):
            runners[i].send(True)
            times[i].append(runners[i].recv())
    for runner, cell in zip(runners, cells, strict=True):
        if cell:
            runner.send(False)
            runner.recv()
    if not all(cells):
        return None
    low, middle, high = statistics.quantiles(ours / theirs for ours, theirs in zip(*times, strict=True))
    return f"| {cells[0]} | {1e6 * statistics.median(times[0]):,.1f} | {middle:.2f} | {low:.2f} to {high:.2f} |"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("commit")
    parser.add_argument("--threads", type=int, default=1)
    parser.add_argument("--turns", type=int, default=15, help="of each commit at each cell; at least 2")
    args, options = parser.parse_known_args()
    folders = {"This checkout": ROOT, args.commit: built(args.commit)}
    context, runners = multiprocessing.get_context("spawn"), []
    if sys.platform == "linux":  # both get the same cores, since those differ in speed too
        os.sched_setaffinity(0, sorted(os.sched_getaffinity(0))[-args.threads :])
    for commit, folder in folders.items():
        ours, theirs = context.Pipe()
        context.Process(target=serve, args=(folder, Runner(theirs, commit, args.threads), options), daemon=True).start()
        theirs.close()
        runners.append(ours)
    try:
        tests, _ = (runner.recv() for runner in runners)
    except EOFError:
        sys.exit("pytest stopped before it had collected the benchmarks")
    print(f"| Table | Cell | Contender | µs | Over {args.commit} | Quartiles |\n|---|---|---|--:|--:|--:|")
    for test in tests:
        if row := race(test, runners, args.turns):
            print(row, flush=True)
    for runner in runners:
        runner.send(None)


if __name__ == "__main__":
    main()
