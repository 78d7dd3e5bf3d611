"""Splits an index into a range of one dimension, for the loader to fetch, and the rest, for the framework to apply."""

import operator
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

_ALL = slice(None)


@dataclass(frozen=True)
class Selection:
    cut: tuple[int, int, int] | None
    """The dimension, start and stop to fetch, unless that is the whole tensor."""
    shape: list[int]
    """The shape of what is fetched."""
    rest: tuple[Any, ...] | None
    """The index into what is fetched, unless that is the result already."""


def select(shape: Sequence[int], index: Any) -> Selection:
    """Cuts the outermost dimension that `index` narrows, since that leaves the longest runs of bytes."""
    terms = index if isinstance(index, tuple) else (index,)
    if not all(term is None or term is ... or isinstance(term, slice) or _is_integer(term) for term in terms):
        return Selection(None, list(shape), terms)
    cut, fetched, rest = None, list(shape), list[Any]()
    dimensions = enumerate(shape)
    for term in _without_ellipsis(terms, len(shape)):
        if term is None:
            rest.append(None)
            continue
        dimension, length = next(dimensions)
        taken = _taken(term, dimension, length)
        start, stop = (min(taken[0], taken[-1]), max(taken[0], taken[-1]) + 1) if taken else (0, 0)
        if taken == range(length) and isinstance(term, slice):
            term = _ALL
        elif cut is None and stop - start < length:
            cut, fetched[dimension] = (dimension, start, stop), stop - start
            term = 0 if not isinstance(term, slice) else _ALL if taken.step == 1 else slice(None, None, taken.step)
        rest.append(term)
    return Selection(cut, fetched, None if all(term is _ALL for term in rest) else tuple(rest))


def share(length: int, rank: int, world_size: int) -> slice:
    """A rank's part of a dimension. Where that does not divide, the first ranks take one more."""
    each, extra = divmod(length, world_size)
    return slice(rank * each + min(rank, extra), (rank + 1) * each + min(rank + 1, extra))


def _is_integer(term: Any) -> bool:
    # A bool, and an array of one element, convert to integers but index otherwise.
    return hasattr(term, "__index__") and not isinstance(term, bool) and not hasattr(term, "__len__")


def _without_ellipsis(terms: tuple[Any, ...], dimensions: int) -> tuple[Any, ...]:
    """A term for each dimension, and the `None`s."""
    given = sum(term is not None and term is not ... for term in terms)
    if given > dimensions:
        raise IndexError(f"{given} indices are too many for a tensor of {dimensions} dimensions")
    at, *others = [at for at, term in enumerate(terms) if term is ...] or [len(terms)]
    if others:
        raise IndexError("an index can have only one ellipsis")
    return (*terms[:at], *[_ALL] * (dimensions - given), *terms[at + 1 :])


def _taken(term: Any, dimension: int, length: int) -> range:
    if isinstance(term, slice):
        return range(length)[term]
    at = operator.index(term)
    if not -length <= at < length:
        raise IndexError(f"the index {at} is outside dimension {dimension}, which has the length {length}")
    return range(at % length, at % length + 1)
