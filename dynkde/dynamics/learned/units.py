"""The units in which a step is learned."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from dynkde.data.chunks import Floats


@dataclass(frozen=True, eq=False)
class Units:
    """Logarithms of the `logged` columns, and then mean 0 and standard deviation 1 for all."""

    logged: NDArray[np.bool_] | bool
    centre: Floats
    scale: Floats

    @classmethod
    def of(cls, points: Floats, logged: NDArray[np.bool_] | bool = False) -> "Units":
        values = np.log(points, out=points.copy(), where=logged)
        span = np.ptp(values, axis=0)  # squares of the values themselves could overflow
        return cls(logged, values.mean(axis=0), span * (values / span).std(axis=0))

    @property
    def stretch(self) -> float:
        """The mean logarithm of the slope of `outward` on the data, which corrects a loss."""
        return float(np.mean(np.log(self.scale) + self.logged * self.centre))

    def inward(self, values: Floats) -> Floats:
        """From the data's units to these. The columns run along the last axis."""
        with np.errstate(divide="ignore"):  # a bound at 0, or below, moves to minus infinity
            values = np.where(self.logged, np.log(values.clip(0)), values)
        return (values - self.centre) / self.scale

    def outward(self, values: Floats) -> Floats:
        """From these units to the data's."""
        values = self.centre + self.scale * values
        return np.asarray(np.exp(values, out=values, where=self.logged))
