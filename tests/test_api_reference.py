"""docs/api/ is current and whole."""

import inspect
import pkgutil
import re

import pytest
from calls import PUBLIC_FUNCTIONS

import rotloss
from scripts import write_api

pytest.importorskip("hotcoco")


@pytest.mark.parametrize("name", write_api.PAGES)
def test_a_page_is_current(name):
    written = (write_api.FOLDER / f"{name}.md").read_text(encoding="utf-8")
    assert written == write_api.page(name), "run python -m scripts.write_api"
    assert len(written.split()) <= 1600


def test_every_public_name_has_a_section():
    assert PUBLIC_FUNCTIONS | set(rotloss.__all__) <= write_api.PAGE_OF.keys()
    assert {path.stem for path in write_api.FOLDER.iterdir()} == write_api.PAGES.keys()


@pytest.mark.parametrize("name", sorted(PUBLIC_FUNCTIONS))
def test_a_table_of_arguments_lists_them_all(name):
    function = pkgutil.resolve_name(f"rotloss.{name}")
    listed = re.findall(r"^    (\w+): ", inspect.getdoc(function), re.MULTILINE)
    common = ("pred", "target", "weight", "reduction", "avg_factor")
    assert listed in ([], [x for x in inspect.signature(function).parameters if x not in common])
    assert "arxiv.org" in function.__doc__ or not name.endswith("_loss") or name.startswith("cuboid.")
