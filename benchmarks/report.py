"""Prints every table from pytest-benchmark's JSON, and draws the chart of docs/benchmarks.md.

python -m pytest benchmarks --benchmark-json=results.json
python -m benchmarks.report results.json --chart docs/images/speed.png
"""

import argparse
import json
import math
from pathlib import Path

from matplotlib.figure import Figure

Table = dict[str, dict[str, float]]  # cell, contender, median seconds


def duration(seconds: float) -> str:
    value, unit = (seconds * 1e6, "µs") if seconds < 1e-3 else (seconds * 1e3, "ms")
    return f"{value:.3g} {unit}" if value < 999 else f"{value:,.0f} {unit}"


def markdown(table: Table) -> str:
    """The first contender's time, and the others' as multiples of it."""
    base, *others = dict.fromkeys(name for cell in table.values() for name in cell)
    rows = [["", base, *others], ["---"] + ["--:"] * (1 + len(others))]
    for name, cell in table.items():
        ratios = [cell[other] / cell[base] if other in cell else None for other in others]
        rows.append([name, duration(cell[base]), *("" if r is None else f"{r:.{2 if r < 10 else 0}f}" for r in ratios)])
    return "\n".join("| " + " | ".join(row) + " |" for row in rows)


def chart(tables: dict[str, Table], path: Path) -> None:
    figure = Figure(figsize=(11, 4), layout="constrained")
    losses, peers = figure.subplots(1, 2)
    sizes = tables["sizes"]
    for name in list(next(iter(sizes.values())))[1:]:
        ratios = [cell[name] / cell["floor"] for cell in sizes.values()]
        losses.semilogx([int(size.replace(",", "")) for size in sizes], ratios, ".-", label=name)
    losses.axhline(1, color="black", linewidth=0.8)
    losses.set(xlabel="pairs", ylabel="time / torch's smooth_l1_loss", ylim=(0, None), title="Forward and backward")
    losses.legend(ncols=3, fontsize=8, loc="lower left")

    gains = {
        f"{title}: {name}": min(time for who, time in cell.items() if who.startswith("powerboxes")) / cell["rotloss"]
        for title in ("pairwise IoU", "NMS")
        for name, cell in tables[title].items()
    }
    peers.bar_label(peers.barh(list(gains), list(gains.values()), log=True), fmt="%.3g", fontsize=8, padding=2)
    peers.axvline(1, color="black", linewidth=0.8)
    peers.tick_params(labelsize=8)
    peers.margins(x=0.1)
    peers.invert_yaxis()
    peers.set(title="Times faster than powerboxes")
    figure.savefig(path, dpi=100)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("results", type=Path, nargs="+", help="with several runs, each time is its best median")
    parser.add_argument("--chart", type=Path)
    args = parser.parse_args()
    runs = [json.loads(path.read_text(encoding="utf-8")) for path in args.results]
    tables: dict[str, Table] = {}
    for entry in (entry for run in runs for entry in run["benchmarks"]):
        info = entry["extra_info"]
        cell = tables.setdefault(info["table"], {}).setdefault(info["cell"], {})
        cell[info["contender"]] = min(entry["stats"]["median"] / info["calls"], cell.get(info["contender"], math.inf))
    machine = runs[0]["machine_info"]
    print(f"{machine['cpu'].get('brand_raw')}, {machine['rotloss']}, torch {machine['torch']}")
    for title, table in tables.items():
        print(f"\n### {title}\n\n{markdown(table)}")
    if args.chart:
        chart(tables, args.chart)


if __name__ == "__main__":
    main()
