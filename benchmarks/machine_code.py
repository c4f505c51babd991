"""Counts the instructions and the spills in the x86 kernels of a built extension. It needs binutils' objdump.

python -m benchmarks.machine_code rotloss/_C.*.so build/race/*/rotloss/_C.*.so --only "avx2.*Diou.*float"

The counts are of the code, with its rare branches. A spill is a store of a whole register on the stack.
"""

import argparse
import re
import subprocess
from collections.abc import Iterator
from pathlib import Path

SPILL = re.compile(r"v?mov[adu]\w+ +%[xyz]mm\d+,.*\(%r[sb]p\)")
RELOAD = re.compile(r"\(%r[sb]p\),%[xyz]mm")


def functions(extension: Path) -> Iterator[tuple[str, list[str]]]:
    """Each function's name and instructions."""
    command = ["objdump", "--disassemble", "--demangle", "--no-show-raw-insn", str(extension)]
    listing = subprocess.run(command, check=True, stdout=subprocess.PIPE, text=True).stdout
    for name, body in re.findall(r"^[0-9a-f]+ <(.*)>:\n((?: .*\n)+)", listing, re.MULTILINE):
        yield name, [line.partition("\t")[2] for line in body.splitlines()]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("extensions", type=Path, nargs="+")
    parser.add_argument("--only", default="avx2.*float", help="a regular expression for the functions' names")
    args = parser.parse_args()
    for extension in args.extensions:
        print(f"\n{extension}\n\n| Function | Instructions | Spills | Reloads |\n|---|--:|--:|--:|")
        for name, code in sorted(functions(extension)):
            if re.search(args.only, name):
                short = re.sub(r"rotloss::(\w+::)?", "", name).partition("(")[0]
                spills, reloads = (sum(bool(kind.search(line)) for line in code) for kind in (SPILL, RELOAD))
                print(f"| `{short}` | {len(code):,} | {spills} | {reloads} |")


if __name__ == "__main__":
    main()
