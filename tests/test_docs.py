"""The manual's Python runs, its links lead somewhere, and it stays short."""

import ast
import importlib.util
import re
import textwrap
from pathlib import Path

import benchmarks.offline  # noqa: F401

import PIL.Image
import pytest
import torch

ROOT = Path(__file__).parent.parent
MANUAL = [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]
OTHERS = ["CHANGELOG.md", "CONTRIBUTING.md", "docs/api/*.md", "benchmarks/*/README.md"]
PAGES = [*MANUAL, *(page for pattern in OTHERS for page in sorted(ROOT.glob(pattern)))]
BLOCK = re.compile(r"(?:<!-- needs: (\S+) -->\s*)?```python\n(.*?)```", re.DOTALL)


def read(page):
    return page.read_text(encoding="utf-8")


def cases(pages, slow=()):
    marks = dict.fromkeys(slow, pytest.mark.slow)
    return [pytest.param(page, id=page.relative_to(ROOT).as_posix(), marks=marks.get(page.name, ())) for page in pages]


@pytest.fixture
def users_folder(tmp_path, monkeypatch):
    """The working folder, with the files that the manual's examples name."""
    monkeypatch.chdir(tmp_path)
    for kind in ("images", "labels"):
        Path("ships", kind).mkdir(parents=True)
    for name in ("a", "b"):
        PIL.Image.effect_noise((128, 128), 50).convert("RGB").save(f"ships/images/{name}.png")
        Path(f"ships/labels/{name}.txt").write_text("0 0.2 0.3 0.7 0.4 0.68 0.5 0.18 0.4\n")
    Path("ships/data.yaml").write_text("train: images\nval: images\nnames: [ship]\n")
    PIL.Image.effect_noise((400, 300), 50).convert("RGB").save("harbour.png")
    threads = torch.get_num_threads()
    yield
    torch.set_num_threads(threads)  # which Ultralytics changes


def watched(code, uncalled):
    """The code's tree. Each function's name is added to `uncalled`, and a call of it takes the name out again."""
    tree = ast.parse(textwrap.dedent(code))
    for node in ast.walk(tree):
        if isinstance(node, ast.FunctionDef):
            uncalled.add(node.name)
            node.body[:0] = ast.parse(f"uncalled.discard({node.name!r})").body
    return tree


@pytest.mark.parametrize("page", cases((page for page in PAGES if BLOCK.search(read(page))), slow=["ultralytics.md"]))
def test_snippets(page, users_folder):
    """The snippets assert their own claims."""
    names = {"__name__": page.stem, "uncalled": set()}
    for needs, code in BLOCK.findall(read(page)):
        if not needs or importlib.util.find_spec(needs):
            exec(compile(watched(code, names["uncalled"]), page.name, "exec"), names)
    assert names["uncalled"] == set()


def anchors(page):
    """As GitHub makes them from the headings."""
    headings = re.findall(r"^#+ (.*)", read(page), re.MULTILINE)
    return {re.sub(r"[^\w\- ]", "", heading.lower()).replace(" ", "-") for heading in headings}


@pytest.mark.parametrize("page", cases(PAGES))
def test_links(page):
    def leads_somewhere(path, anchor):
        target = page.parent / path if path else page
        return target.exists() and (not anchor or anchor in anchors(target))

    links = re.findall(r"\]\((?!https?:)([^)#]*)#?([^)]*)\)", BLOCK.sub("", read(page)))
    assert [link for link in links if not leads_somewhere(*link)] == []


def test_the_manual_is_short():
    words = {page: len(read(page).split()) for page in PAGES}
    assert [page.name for page, count in words.items() if count > 1600] == []
    assert sum(words[page] for page in MANUAL) <= 11_000
