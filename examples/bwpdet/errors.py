"""How the scripts tell a user that something is wrong."""

from collections.abc import Iterator
from contextlib import contextmanager


@contextmanager
def exit_on_error() -> Iterator[None]:
    """End the program with the message alone when input is bad, a file is out of reach or training diverges."""
    try:
        yield
    except (ValueError, OSError, FloatingPointError) as error:
        raise SystemExit(f"error: {error}") from error
