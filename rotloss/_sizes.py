"""Compares sizes that a tracer may not know, such as the number of rows that a mask has chosen."""

from torch.compiler import is_dynamo_compiling

from ._torch import assume


def surely(comparison: bool) -> bool:
    """A comparison of sizes, or False if a tracer cannot decide it."""
    if type(comparison) is bool and not is_dynamo_compiling():
        return comparison
    from torch.fx.experimental import symbolic_shapes  # slow to import, but a tracer has done that

    if hasattr(symbolic_shapes, "guard_or_false"):
        return symbolic_shapes.guard_or_false(comparison)
    if is_dynamo_compiling():  # that of torch 2.6 knows only this one, which raises for two unknown sizes
        return symbolic_shapes.guard_size_oblivious(comparison)
    return symbolic_shapes.statically_known_true(comparison)


def surely_equal(one: tuple[int, ...], other: tuple[int, ...]) -> bool:
    return len(one) == len(other) and all(surely(n == m) for n, m in zip(one, other, strict=True))


def sizes_agree(one: int, other: int) -> bool:
    """Are they equal? If a tracer cannot tell, they are assumed to be."""
    if surely(one != other):
        return False
    if not surely(one == other):
        assume(one == other)
    return True


def shapes_agree(one: tuple[int, ...], other: tuple[int, ...]) -> bool:
    return len(one) == len(other) and all(sizes_agree(n, m) for n, m in zip(one, other, strict=True))
