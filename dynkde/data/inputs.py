"""The one place where input is checked."""

import datetime
import inspect
import math
import warnings
from collections.abc import Collection
from decimal import Decimal
from numbers import Integral, Real
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from dynkde.data.chunks import Floats, Indices, bounding_box
from dynkde.data.sample import Sample

Seed = int | np.random.Generator | np.random.SeedSequence | None

MAX_DIMENSIONS = 16  # a kernel estimate in more would need an absurd number of rows
_LARGEST_COPY = 2**18  # values; longer arrays, such as memory maps, are read where they lie

_MISSING = ("NAType", "MaskedConstant")
_ADVICE = {
    "text": "convert it to numbers, for example with pandas.to_numeric",
    "dates or durations": "convert them to numbers in a unit of your choice, such as hours",
    "complex numbers": "Complex data not supported: pass the two parts as columns",
    "objects that are not numbers": "pass an array of real numbers",
}
_KINDS = {"U": "text", "S": "text", "T": "text", "c": "complex numbers"}
_KINDS |= dict.fromkeys("Mm", "dates or durations")


def warn(message: str) -> None:
    """Issue a warning that points at the user's line, however deep the call has gone."""
    frame, level = inspect.currentframe(), 1
    while frame and frame.f_globals.get("__name__", "").startswith("dynkde."):
        frame, level = frame.f_back, level + 1
    warnings.warn(message, stacklevel=level)


def choose(name: str, value: object, options: Collection[str]) -> str:
    """Return `value` if it is one of `options`, or raise an error that lists them."""
    if not isinstance(value, str) or value not in options:
        raise ValueError(f"{name} must be one of {', '.join(map(repr, options))}; got {value!r}")
    return value


def positive(name: str, value: Any, *, or_zero: bool = False) -> float:
    """Return `value` as a float if it is a finite, positive number."""
    if not isinstance(value, Real) or not 0 <= float(value) < math.inf or not (value or or_zero):
        wanted = "zero or a positive number" if or_zero else "a positive number"
        raise ValueError(f"{name} must be {wanted}; got {value!r}")
    return float(value)


def count(name: str, value: Any, *, minimum: int = 1) -> int:
    """Return `value` as an int if it is a whole number, such as 1000 or 1e3."""
    whole = isinstance(value, int | Integral) or (
        isinstance(value, Real) and float(value).is_integer()
    )
    if not whole or value < minimum:
        raise ValueError(f"{name} must be a whole number of at least {minimum}; got {value!r}")
    return int(value)


def probability(name: str, value: Any) -> float:
    """Return `value` as a float if it lies strictly between 0 and 1."""
    if not isinstance(value, Real) or not 0 < float(value) < 1:
        raise ValueError(f"{name} must lie strictly between 0 and 1, such as 0.95; got {value!r}")
    return float(value)


def as_floats(values: ArrayLike, name: str = "x") -> Floats:
    """Convert to float64, with NaN for masked or missing entries. Refuse all but real numbers."""
    return _as_reals(values, name).astype(np.float64, copy=False)


def as_points(values: ArrayLike, ndim: int, name: str = "points") -> tuple[Floats, tuple[int, ...]]:
    """Flatten evaluation points to `(m, ndim)`, and give the shape that the answer should have."""
    points = as_floats(values, name)
    if ndim > 1 and points.shape[-1:] != (ndim,):
        raise ValueError(
            f"{name} must have {ndim} coordinates on the last axis; got shape {points.shape}"
        )
    if points.size and math.isnan(points.min()):
        raise _missing_error(name, np.isnan(points.reshape(-1, ndim)).any(axis=1), "missing")
    is_column = points.ndim == 2 and points.shape[1] == 1
    return points.reshape(-1, ndim), points.shape[:-1] if ndim > 1 or is_column else points.shape


def as_bandwidth(bandwidth: ArrayLike, ndim: int, name: str = "bandwidth") -> Floats:
    """One positive bandwidth for each axis, from a number or a sequence."""
    values = as_floats(bandwidth, name).ravel().tolist()
    if len(values) not in (1, ndim) or not all(0 < value < math.inf for value in values):
        raise ValueError(
            f"{name} must be a positive number, or one for each of the {ndim} axes; "
            f"got {bandwidth!r}"
        )
    return np.array(values * (ndim // len(values)))


def as_sample(
    x: ArrayLike,
    sample_weight: ArrayLike | None = None,
    groups: ArrayLike | None = None,
    nan_policy: str = "raise",
    name: str = "x",
) -> Sample:
    """Check data, weights and group labels, and bundle them.

    Rows with zero weight, and with `nan_policy="omit"` rows that are not finite, are dropped and
    leave a gap in time. Each group's rows are gathered, in their order.
    """
    choose("nan_policy", nan_policy, ("raise", "omit"))
    rows = _as_rows(x, name)
    low, high = bounding_box(rows)
    keep = None
    if not all(map(math.isfinite, low.tolist() + high.tolist())):
        is_plain = nan_policy == "omit" and sample_weight is None and groups is None
        if is_plain and rows.size > _LARGEST_COPY and _is_finite(rows[:: len(rows) // 1000]).any():
            return Sample(rows, None, None, low, high).where(_is_finite)
        keep = _is_finite(rows)
        if nan_policy == "raise" or not keep.any():
            advice = '; nan_policy="omit" leaves them out' if keep.any() else ""
            raise _missing_error(name, ~keep, "missing or infinite", advice)
    weights, total = None, None
    if sample_weight is not None:
        weights, total = _as_weights(sample_weight, len(rows), keep)
        keep = None if weights.all() else weights > 0
    order, times, labels = (None,) * 3 if groups is None else _gather_groups(groups, len(rows))
    if keep is not None:
        kept = np.flatnonzero(keep if order is None else keep[order])
        order = kept if order is None else order[kept]
        times = kept if times is None else times[kept]
    if order is not None:
        rows, weights = rows[order], None if weights is None else weights[order]
        low, high = bounding_box(rows)
    elif rows.size <= _LARGEST_COPY:
        rows = np.array(rows, dtype=np.float64, order="C")
    rows = rows.view()
    rows.flags.writeable = False
    if weights is not None and weights.min() == weights.max():
        weights, total = None, None
    return Sample(rows, weights, times, low, high, total, labels)


def _is_finite(rows: NDArray[Any]) -> NDArray[np.bool_]:
    return np.asarray(np.isfinite(rows).all(axis=1))


def _as_reals(values: Any, name: str) -> NDArray[Any]:
    if hasattr(values, "tocsr"):
        raise TypeError(f"{name} is a sparse matrix; pass {name}.toarray()")
    if any(kind.is_temporal() for kind in getattr(values, "schema", {}).values()):
        raise _kind_error(name, "dates or durations")  # polars would cast them to numbers
    if isinstance(values, list | tuple) and any(map(np.ma.isMaskedArray, values)):
        values = [_as_reals(row, name) for row in values]
    try:
        array = np.asarray(values)
    except ValueError as error:
        raise ValueError(
            f"{name} has rows of different lengths. To pass several orbits, concatenate them "
            "and label them with groups="
        ) from error
    if array.dtype.kind == "O":
        array = np.array([_as_real(item, name) for item in array.flat]).reshape(array.shape)
    if array.dtype.kind not in "fiub":
        raise _kind_error(name, _KINDS.get(array.dtype.kind, "objects that are not numbers"))
    if hasattr(values, "filled") and np.ma.is_masked(values):
        return np.where(np.ma.getmaskarray(values), np.nan, array)
    return array


def _as_real(item: object, name: str) -> float:
    if isinstance(item, Real | Decimal | np.bool_):
        return float(item)
    if item is None or type(item).__name__ in _MISSING:
        return math.nan
    if isinstance(item, datetime.date | datetime.time | datetime.timedelta):
        raise _kind_error(name, "dates or durations")
    raise _kind_error(name, _KINDS.get(np.asarray(item).dtype.kind, "objects that are not numbers"))


def _kind_error(name: str, kind: str) -> ValueError:
    return ValueError(f"{name} holds {kind}; {_ADVICE[kind]}")


def _missing_error(name: str, bad: Any, what: str, advice: str = "") -> ValueError:
    return ValueError(
        f"{name} has {bad.sum()} {what} value(s) (NaN, NA or masked entries count as missing), "
        f"the first at position {bad.argmax()}{advice}"
    )


def _as_rows(x: ArrayLike, name: str) -> NDArray[Any]:
    array = _as_reals(x, name)
    if array.size == 0:
        raise ValueError(
            f"{name} is empty: 0 feature(s) (shape={array.shape}) while a minimum of 1 is required."
            if array.ndim == 2 and len(array)
            else f"{name} is empty"
        )
    if array.ndim not in (1, 2):
        raise ValueError(
            f"{name} must have shape (n,) or (n, d); got shape {array.shape}. Stack several chains "
            "and label them with groups=, or name the dimensions chain and draw with xarray"
        )
    rows = array.reshape(len(array), -1)
    n, ndim = rows.shape
    if ndim > max(n, 3):
        raise ValueError(
            f"{name} has shape {rows.shape}, which is {n} sample(s) in {ndim} dimensions. "
            f"If each row is one variable, transpose it with {name}.T. If each is a chain or an "
            f"orbit, pass {name}.ravel() with groups=np.repeat(np.arange({n}), {ndim})"
        )
    if ndim > MAX_DIMENSIONS:
        raise ValueError(f"{name} has {ndim} columns; the limit is {MAX_DIMENSIONS} dimensions")
    return rows


def _as_weights(
    sample_weight: ArrayLike, n: int, keep: NDArray[np.bool_] | None
) -> tuple[Floats, float | None]:
    """Weights with sum 1, and their old sum if they may have been counts."""
    weights = as_floats(sample_weight, "sample_weight")
    if weights.shape not in ((n,), (n, 1)):
        raise ValueError(
            f"sample_weight needs one weight for each of the {n} rows; got shape {weights.shape}"
        )
    weights = weights.ravel() if keep is None else np.where(keep, weights.ravel(), 0.0)
    least, greatest = weights.min(), weights.max()
    if not math.isfinite(least) or not math.isfinite(greatest):
        raise _missing_error("sample_weight", ~np.isfinite(weights), "missing or infinite")
    if least < 0:
        raise ValueError(
            f"sample_weight has {np.sum(weights < 0)} negative weight(s), "
            f"the first at position {np.argmax(weights < 0)}"
        )
    if greatest == 0:
        raise ValueError("the weights in sample_weight are all zero")
    are_counts = greatest < 2**53 and np.array_equal(weights, np.floor(weights))
    total = float(weights.sum()) if are_counts else None
    weights = weights / greatest  # the sum could overflow otherwise
    weights /= weights.sum()
    return weights, total


def _gather_groups(groups: Any, n: int) -> tuple[Indices, Indices, NDArray[Any]]:
    """The row order that makes each group contiguous, times that keep them apart, their names."""
    labels = np.asarray(groups)
    if labels.shape not in ((n,), (n, 1)):
        raise ValueError(f"groups needs one label for each of the {n} rows; got {labels.shape}")
    labels = keys = labels.ravel()
    missing = np.ma.getmaskarray(groups).ravel() if np.ma.isMaskedArray(groups) else False
    if labels.dtype.kind == "O":  # text, or the tuples of a MultiIndex
        numbers = {label: k for k, label in enumerate(dict.fromkeys(labels))}
        keys = np.fromiter(map(numbers.get, labels), np.intp, n)
        missing |= np.array(list(map(_is_missing, numbers)))[keys]
    else:
        missing |= labels != labels
    if np.any(missing):
        raise _missing_error("groups", missing, "missing")
    _, first, group = np.unique(keys, return_index=True, return_inverse=True)
    group = first.argsort().argsort()[group]  # numbered as they appear, whatever their names
    order = np.argsort(group, kind="stable")
    group = group[order]
    times = group * Sample.GROUP_SPACING + np.arange(n) - np.searchsorted(group, group)
    return order, times, labels[np.sort(first)]


def _is_missing(item: object) -> bool:
    return item is None or type(item).__name__ in _MISSING or item != item
