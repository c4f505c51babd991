"""A colour and a readable name for each class, whatever its script."""

from collections import Counter
from collections.abc import Sequence
from functools import cache
from typing import NamedTuple

from anyascii import anyascii
from matplotlib import colormaps, font_manager

_PAIRED = [colormaps["tab20"](index)[:3] for index in range(20)]
# Blue, which is hard to see on water, does not come first.
_COLOURS = [*_PAIRED[2::2], _PAIRED[0], *_PAIRED[1::2], *(colormaps["tab20b"](index)[:3] for index in range(20))]


class Entry(NamedTuple):
    """One class in a legend."""

    text: str
    font: str  # a file that has all its characters
    colour: tuple[float, float, float]


@cache
def _font_for(text: str) -> str | None:
    installed = sorted(font_manager.fontManager.ttflist, key=lambda font: (font.style != "normal", font.weight != 400))
    # The Last Resort font claims every character, and draws the same box for a whole script.
    for path in ["", *(font.fname for font in installed if "lastresort" not in font.name.lower().replace(" ", ""))]:
        try:
            face = font_manager.get_font(path or font_manager.findfont("DejaVu Sans"))
        except (OSError, RuntimeError):  # removed since matplotlib listed it
            continue
        if all(face.get_char_index(ord(character)) for character in text):
            return str(face.fname)
    return None


def legend(classes: Sequence[str]) -> list[Entry]:
    """A name that no installed font can show is transliterated, and gains its code points if another then equals it."""
    texts = [name if _font_for(name) else anyascii(name) for name in classes]
    counts = Counter(texts)
    entries = []
    for number, (name, text) in enumerate(zip(classes, texts, strict=True)):
        if text != name and (counts[text] > 1 or not text.strip()):
            text = f"{text} ({' '.join(f'U+{ord(character):04X}' for character in name if not character.isascii())})"
        entries.append(Entry(text, _font_for(text) or str(_font_for("")), _COLOURS[number % len(_COLOURS)]))
    return entries
