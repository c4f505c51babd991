"""Shows that the tests on the host build of the CUDA kernels catch faults.

It plants all of them in one copy of the sources, each behind a switch, and runs the tests with one switch on at a time.
"""

import os
import re
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

import pytest

ROOT = Path(__file__).parent.parent

# A file of csrc/cuda/kernels, an expression in it, and what to put in its place. Each barrier is removed in turn too.
FAULTS = [
    ("rows.cuh", "row < rows", "row <= rows"),
    ("rows.cuh", "i < W * count) out", "i <= W * count) out"),
    ("rows.cuh", "one_upstream && read_number<T>(job.upstream, 0) == 1", "one_upstream"),
    ("pairs.cuh", "thread < count", "thread <= count"),
    ("pairs.cuh", "own_index < job.shape[2]", "own_index <= job.shape[2]"),
    ("pairs.cuh", "has_box ? own_index : strip_start", "own_index"),
    ("pairs.cuh", "g < plan.groups", "g + 1 < plan.groups"),
    ("sums.cuh", "k < count", "k <= count"),
    ("polar.cuh", "j < n", "j <= n"),
    ("nms.cuh", "rank < state.rows ? rank : 0", "rank"),
    ("nms.cuh", "(1u << seat % kWarp) - 1", "0u"),
    ("nms.cuh", "marks & unsettled[w]", "0u"),
    ("nms.cuh", "unchecked[part]) state.mark_summaries", "false) state.mark_summaries"),
    ("nms.cuh", "__ldcg(word)", "*word"),
    ("nms.cuh", "k < kept_count && needs_sweep", "k + kWarp < kept_count && needs_sweep"),
    ("fusion.cuh", "leader == kNoLeader || leader == rank", "leader == rank"),
    ("fusion.cuh", "largest > 0", "false"),
    ("sparse.cuh", "i < count", "i <= count"),
    ("sparse.cuh", "job.counts || cell == 0", "job.counts != nullptr"),
]
# For each file, the tests that run its kernels. A run stops at its first failure.
TESTS = {
    "nms.cuh": ["tests/test_nms.py"],
    "fusion.cuh": ["tests/test_fuse.py"],
    "sparse.cuh": ["tests/test_sparse.py"],
    "polar.cuh": ["tests/test_jiou.py", "-k", "polar"],
}
OTHER_TESTS = ["tests/test_cuda_launches.py", "tests/test_layouts.py", "tests/test_jiou.py"]

# Initialised data, so that the race checks do not take it for shared memory.
SWITCH = """#include <cstdlib>
inline int planted = -1;
inline const bool planted_is_read = (planted = std::atoi(std::getenv("PLANTED")), true);
"""


def plant(folder: Path) -> list[tuple[str, str]]:
    """Returns each fault's file and description, in the order of their switches."""
    planted: list[tuple[str, str]] = []
    for name, right, wrong in FAULTS:
        text, tail = (folder / name).read_text(), re.search(r"\) [\w.]+$|;$|$", right)
        assert right in text and tail, f"{name} no longer holds {right}"
        good, bad = right.removesuffix(tail[0]), wrong.removesuffix(tail[0])
        (folder / name).write_text(text.replace(right, f"(planted == {len(planted)} ? ({bad}) : ({good})){tail[0]}", 1))
        planted.append((name, f"{bad} for {good}"))
    for path in sorted(folder.glob("*.cuh")):
        lines = path.read_text().splitlines()
        for i, line in enumerate(lines):
            if "__syncthreads();" in line:
                lines[i] = line.replace("__syncthreads();", f"if (planted != {len(planted)}) __syncthreads();")
                planted.append((path.name, f"no barrier in line {i + 1}"))
        path.write_text("\n".join(lines).replace("#pragma once\n", "#pragma once\n" + SWITCH * (path.stem == "block")))
    return planted


def main() -> None:
    with tempfile.TemporaryDirectory() as work:
        sources = shutil.copytree(ROOT / "csrc", Path(work) / "csrc")
        faults = plant(sources / "cuda" / "kernels")

        def status(switch: int, tests: list[str]) -> int | None:
            environment = os.environ | {"PLANTED": str(switch), "ROTLOSS_CUDA_SOURCES": str(sources)}
            # A test that has caught one fault often catches the next, so it goes first.
            order = "--failed-first", "-o", f"cache_dir={work}/cache"
            command = [sys.executable, "-m", "pytest", "-qx", "-m", "cuda_on_cpu", *order, *tests]
            limit = None if switch < 0 else 600
            try:
                return subprocess.run(command, cwd=ROOT, env=environment, capture_output=True, timeout=limit).returncode
            except subprocess.TimeoutExpired:
                return None

        if status(-1, TESTS["polar.cuh"]):
            sys.exit("the tests fail with no fault switched on")
        missed = 0
        for switch, (name, description) in enumerate(faults):
            code = status(switch, TESTS.get(name, OTHER_TESTS))
            if code is not None and code > pytest.ExitCode.TESTS_FAILED:
                sys.exit(f"pytest could not run the tests of {name}: {pytest.ExitCode(code).name}")
            missed += code == 0
            outcome = "MISSED" if code == 0 else "hung" if code is None else "crashed" if code < 0 else "failed"
            print(f"{outcome:8}{name}: {description}", flush=True)
        print(f"caught {len(faults) - missed} of {len(faults)}")
        sys.exit(missed > 0)


if __name__ == "__main__":
    main()
