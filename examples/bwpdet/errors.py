"""How the commands tell a user that something is wrong."""

import io
import sys
from collections.abc import Iterable, Iterator
from contextlib import contextmanager

EXPLAINED = (ValueError, OSError, FloatingPointError)  # bad input, a file out of reach, or training that diverges


@contextmanager
def exit_on_error() -> Iterator[None]:
    """End the program with a message alone, where a traceback would say no more."""
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")  # printing a name must not stop the work
    try:
        yield
    except EXPLAINED as error:
        raise SystemExit(f"error: {error}") from error
    except MemoryError as error:
        raise SystemExit(f"error: out of memory. {error}") from error
    except KeyboardInterrupt as error:
        print("interrupted", file=sys.stderr)
        raise SystemExit(130) from error


def clip(text: object, length: int = 120) -> str:
    """As much of a text as a message can quote."""
    whole = str(text)
    return whole if len(whole) <= length else f"{whole[:length]}..."


def some(names: Iterable[object]) -> str:
    """The first five different names, for a message."""
    different = list(dict.fromkeys(names))
    return ", ".join([*map(clip, different[:5]), *(["..."] if different[5:] else [])])
