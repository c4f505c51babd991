"""Writes the API reference, docs/api/, from the docstrings.

python -m scripts.write_api
"""

import ast
import inspect
import pkgutil
import re
from collections.abc import Iterator
from itertools import pairwise
from pathlib import Path
from types import ModuleType
from typing import Any

import rotloss

FOLDER = Path(__file__).resolve().parent.parent / "docs" / "api"


def members(module: Any, prefix: str = "") -> list[str]:
    return [prefix + name for name in module.__all__ if callable(getattr(module, name))]


# Each page's title, and what it describes in order. A module stands for its own docstring.
PAGES = {
    "losses": ("Losses", ["losses", *members(rotloss.losses), "modules", *members(rotloss.modules)]),
    "overlap": (
        "Overlap, NMS and fusion",
        ["box_iou", "jiou", "points_in_boxes", "nms", "fuse", "sparse", *members(rotloss.sparse, "sparse.")],
    ),
    "boxes": (
        "Box formats and back ends",
        ["box_convert", "normalize_boxes", "polar_radii", "backends", "Backends", "use_instruction_set", "reference"],
    ),
    "cuboid": ("3D boxes", ["cuboid", *sorted(members(rotloss.cuboid, "cuboid."), key=lambda x: not x.islower())]),
    "assignment": ("Assignment", ["assign", "assign.task_aligned", "assign.max_iou", "assign.Assignment"]),
    "scan": ("Scanning and scoring", ["scan", "integrations.hotcoco.mean_average_precision"]),
}
PAGE_OF = {name: page for page, (_, names) in PAGES.items() for name in names}


def link(role: re.Match[str]) -> str:
    """For a Sphinx role such as :func:`rotloss.nms`."""
    name = role[1].removeprefix("rotloss.")
    return f"[`{role[1]}`]({PAGE_OF[name]}.md#rotloss{name.replace('.', '').lower()})"


def inline(text: str) -> str:
    text = re.sub(r":\w+:`([\w.]+)`", link, text).replace("``", "`")
    return re.sub(r"https://\S+", r"<\g<0>>", text)


def table(heading: str, rows: list[tuple[str, str]]) -> str:
    cells = (f"| `{name}` | {' '.join(text.split())} |" for name, text in rows)
    return "\n".join([f"| {heading} | Meaning |", "|---|---|", *cells])


def paragraphs(docstring: str) -> Iterator[str]:
    """Google's sections "Args" and "Returns" become a table and a paragraph."""
    for paragraph in inline(docstring).split("\n\n"):
        heading, _, rest = paragraph.partition(":\n")
        if heading == "Args":
            yield table("Argument", re.findall(r"^    (\w+): (.*(?:\n {8}.*)*)", rest, re.MULTILINE))
        elif heading == "Returns":
            yield "**Returns:** " + " ".join(rest.split())
        else:
            yield paragraph


def fields(record: type) -> list[tuple[str, str]]:
    """Those of a named tuple, with the string that follows each."""
    definition: Any = ast.parse(inspect.getsource(record)).body[0]
    pairs: Any = pairwise(definition.body)
    return [
        (ast.unparse(field.target), inline(text.value.value))
        for field, text in pairs
        if isinstance(field, ast.AnnAssign)
    ]


def call(name: str, function: Any) -> str:
    """The signature without its types, which the text gives with more care."""
    parameters = [x.replace(annotation=x.empty) for x in inspect.signature(function).parameters.values()]
    signature = str(inspect.Signature(parameters)).replace(repr(1 / 9), "1/9").replace("'", '"')
    return f"`{name.rpartition('.')[2]}{signature}`"


def section(name: str) -> Iterator[str]:
    thing = pkgutil.resolve_name(f"rotloss.{name}")
    is_record = hasattr(thing, "_fields")
    yield f"## rotloss.{name}"
    if not (is_record or isinstance(thing, ModuleType)):
        yield call(name, thing)
    yield from paragraphs(inspect.getdoc(thing) or "")
    if is_record:
        yield table("Field", fields(thing))


def page(name: str) -> str:
    title, names = PAGES[name]
    note = "<!-- Written from the docstrings by `python -m scripts.write_api`. -->"
    rules = "The [input rules](../interface.md#input-rules) hold throughout."
    return "\n\n".join([note, f"# {title}", rules, *(part for each in names for part in section(each))]) + "\n"


if __name__ == "__main__":
    FOLDER.mkdir(exist_ok=True)
    for each in PAGES:
        (FOLDER / f"{each}.md").write_text(page(each), encoding="utf-8", newline="\n")
