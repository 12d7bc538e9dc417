"""The transfer operator, which moves a density one step on, estimated from runs."""

from functools import partial
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike, NDArray

from dynkde.data.chunks import Floats, Indices
from dynkde.data.inputs import as_points, choose, count, warn
from dynkde.data.sample import Sample
from dynkde.data.series import as_series
from dynkde.data.support import Support, as_support
from dynkde.density import Density
from dynkde.dynamics.chains.chain import Complexes, MarkovChain
from dynkde.dynamics.chains.counted import MOST_CELLS, Counts, counting_mesh
from dynkde.dynamics.chains.diagnostics import check_shares, distrust
from dynkde.dynamics.chains.equilibrium import with_chain
from dynkde.dynamics.chains.projected import Projection
from dynkde.dynamics.chains.smoothed import smoothed_chain
from dynkde.dynamics.interpolated.fit import CELLS, fit_interpolated
from dynkde.estimators.base import Estimator
from dynkde.estimators.estimate import Estimate

MAX_CELLS = {"ulam": MOST_CELLS, "kernel": MOST_CELLS, "interpolated": 2**21}


class TransferOperator(Estimator):
    r"""The operator that takes the density of one point of a series to that of a later one.

    .. math:: (\mathcal L g)(y) = \int f(y \mid x) \, g(x) \, dx

    For a map T this is :math:`\sum g(x) / |T'(x)|` over the x with T(x) = y. Its fixed point is
    the invariant density. Every method turns it into a matrix on the cells of a mesh.

    Parameters
    ----------
    method
        `"ulam"` counts the steps between cells, in up to three dimensions. On a line, `"kernel"`
        takes f(y | x) from `ConditionalKDE`, and `"interpolated"` recovers the map from a
        noise-free chaotic orbit.
    lag
        The number of steps of the series in one step of the operator.
    reversible
        Whether to impose detailed balance on `"ulam"` or `"kernel"`.
    cells
        The number of equal cells along each axis; they are halved where outliers or voids would
        crowd the data into a few. By default `"ulam"` suits them to the rows and the length of a
        step, `"kernel"` takes 256, and `"interpolated"` places 2**17 where they are needed.
    bandwidth
        For `"kernel"`: passed to `ConditionalKDE`.
    support
        `(low, high)`, or one such pair for each axis.
    periodic
        Whether the support's ends are glued together; one answer, or one for each axis.
    nan_policy
        `"omit"` leaves out missing values, and the steps to and from them.

    Attributes
    ----------
    transition_
        The model of one step, which can `simulate`; a map's also has `lyapunov`.
    edges_
        The mesh; in several dimensions, one array for each axis.
    matrix_
        `matrix_ @ masses` moves the cells' masses one step on. In several dimensions it is
        sparse, and holds only the cells in `transition_.mesh`.
    map_
        For `"interpolated"`, the recovered map as a function; otherwise None.
    counts_
        The steps between the cells of a counting mesh.

    References
    ----------
    Prinz et al. (2011), Markov models of molecular kinetics, J. Chem. Phys. 134, 174105.

    Examples
    --------
    >>> import dynkde as dk
    >>> x = dk.maps.doubling().orbit(1000, rng=0)
    >>> operator = dk.TransferOperator(method="interpolated", support=(0, 1)).fit(x)
    >>> operator.stationary().pdf([0.2, 0.7]).round(3).tolist()
    [1.0, 1.0]
    >>> operator.eigenvalues(3).real.round(3).tolist()
    [1.0, 0.5, 0.25]
    >>> pushed = operator.push(dk.maps.gauss().density)
    >>> print(f"{pushed.pdf(0.5):.3f}")  # the mean of the Gauss density at 1/4 and 3/4
    0.989
    >>> z = dk.maps.ar1(0.9).orbit(50_000, rng=0)
    >>> operator = dk.TransferOperator(lag=5, reversible=True).fit(z)
    >>> bool(9 < operator.timescales(1)[0] < 10)  # -1 / log(0.9) is 9.5
    True
    """

    def __init__(
        self,
        method: str = "ulam",
        *,
        lag: int = 1,
        reversible: bool = False,
        cells: int | None = None,
        bandwidth: Any = "auto",
        support: Any = None,
        periodic: Any = False,
        nan_policy: str = "raise",
    ) -> None:
        self.method, self.lag, self.reversible = method, lag, reversible
        self.cells, self.bandwidth = cells, bandwidth
        self.support, self.periodic, self.nan_policy = support, periodic, nan_policy

    def fit(self, x: ArrayLike, y: None = None, *, groups: ArrayLike | None = None) -> Self:
        """Learn from runs in time order. No step crosses a join between `groups`.

        Raises
        ------
        ValueError
            If the data do not suit the method. The message says why.

        Warns
        -----
        UserWarning
            If the runs cross between parts of the space too seldom to fix their shares.
        """
        sample = as_series(x, groups=groups, nan_policy=self.nan_policy)
        domain = as_support(self.support, self.periodic, sample.ndim)
        sample = domain.admit(sample)
        lag, cells = self._check(sample, domain)
        size = cells if self.method == "ulam" else None
        mesh = counting_mesh(sample, domain, lag, size)
        if size and len(mesh) > MOST_CELLS:
            raise ValueError(f"the data visit {len(mesh)} cells; the limit is {MOST_CELLS}")
        counts = Counts(sample, mesh, lag)
        if self.method == "interpolated":
            estimate = fit_interpolated(sample, domain, cells or CELLS)
            self.map_, self.edges_ = estimate.dynamics.rule, estimate.dynamics.edges
        else:
            if self.method == "kernel":  # the counts' replicates serve, and err on the wide side
                chain = smoothed_chain(counts, cells or 256, self.bandwidth, self.reversible)
            else:
                chain = counts.chain(self.reversible)
            check_shares(chain, sample, counts.doubt)
            reason = f"the fixed point of the {self.method} operator at lag {lag}"
            chains, edges = partial(counts.replicates, self.reversible), chain.mesh.edges
            estimate = with_chain(chain.stationary(), chain, chains, sample, reason)
            self.map_, self.edges_ = None, edges[0] if sample.ndim == 1 else edges
        self.stationary_, self.transition_ = estimate, estimate.dynamics
        self.counts_ = counts
        self._remember_columns(x, sample.ndim)
        return self

    def _check(self, sample: Sample, domain: Support) -> tuple[int, int | None]:
        method, lag = choose("method", self.method, MAX_CELLS), count("lag", self.lag)
        cells = None if self.cells is None else count("cells", self.cells, minimum=2)
        if not isinstance(self.reversible, bool | np.bool_):
            raise ValueError(f"reversible must be True or False; got {self.reversible!r}")
        if cells and cells > MAX_CELLS[method]:
            raise ValueError(f"the limit for {method!r} is {MAX_CELLS[method]} cells; got {cells}")
        if sample.ndim > 3:
            raise ValueError(f"x has {sample.ndim} columns; the limit is 3, so choose slow ones")
        if method != "ulam" and sample.ndim > 1:
            raise ValueError(f'{method!r} needs one column; x has {sample.ndim}. Use "ulam"')
        if method == "kernel" and domain.periodic.any():
            raise ValueError('"kernel" needs a line, not a circle. Use "ulam"')
        if method == "interpolated" and (lag > 1 or self.reversible):
            raise ValueError("a map is interpolated at lag=1, and is not reversible")
        if len(sample.lagged(min(lag, len(sample)))[0]) == 0:
            raise ValueError(f"lag={lag} needs {lag + 1} consecutive values; no run is that long")
        return lag, cells

    @property
    def matrix_(self) -> Any:
        model = self.transition_
        if self.map_ or model.mesh.domain.ndim > 1:
            return model.matrix if self.map_ else model.matrix.T
        matrix = np.zeros(model.mesh.shape * 2)
        matrix[np.ix_(model.mesh.cells, model.mesh.cells)] = model.matrix.T.toarray()
        return matrix

    def stationary(self) -> Estimate:
        """The density that the operator leaves unchanged."""
        return self.stationary_

    def push(self, density: Any, steps: int = 1) -> Density:
        """The density of a point drawn from a `Density` or a scipy law, `steps` × `lag` later.

        Mass where the data never were is left out, with a warning.
        """
        return self.transition_.push(density, steps)

    def eigenvalues(self, k: int = 4) -> Complexes:
        """At most k eigenvalues, largest in modulus first.

        A map's fine matrix has a cloud of eigenvalues that belong to the mesh, so for
        `"interpolated"` it is first restricted to polynomials of degree 5 in the stationary CDF,
        one for each branch if there are few. That is accurate if the eigenfunctions are smooth
        there, and only a guide if they have spikes.
        """
        return self.transition_.eigenvalues(k)

    def timescales(self, k: int = 1) -> Floats:
        """The k longest relaxation times, ``−lag / log |λ|``, in steps of the series.

        They do not depend on the lag if the series is Markov. For their error bars, call
        `confidence_interval(operator, dynamics=lambda model: model.timescales(k))`. These are for
        the series' own times, so they allow for any sign that it is not Markov.

        Warns
        -----
        UserWarning
            If the series does not relax as its steps at this lag imply, as when a coordinate is
            hidden. The message gives the time that longer stretches show.
        """
        model, sample = self.transition_, self.counts_.sample
        times = model.timescales(k)
        if isinstance(model, MarkovChain) and distrust(model, sample) == 1:
            shown = Projection(sample, model.mesh.domain).chain().timescales()[0]
            warn(
                f"the steps at lag {model.lag} imply a relaxation time of {times[0]:.0f}, but "
                f"longer stretches show about {shown:.0f}. The series may not be Markov at this "
                "lag, or not reversible if that was imposed. Try a longer lag"
            )
        return times

    def eigenfunctions(self, points: ArrayLike, k: int = 1) -> NDArray[Any]:
        """The k slowest observables ψ, with E[ψ(next) | now] = λ ψ(now), at the points.

        Returns
        -------
        ndarray
            With a last axis of length k. Each has mean 0 and variance 1 in equilibrium, is
            complex if its eigenvalue is, and is NaN where the data never were.
        """
        if not isinstance(self.transition_, MarkovChain):
            raise ValueError("a chaotic map has no slow observables that are functions")
        self._check_columns(points)
        return self.transition_.eigenfunctions(points, k)

    def parts(self, points: ArrayLike) -> Indices:
        """Label the points so that two share a label if observed steps lead from each to the other.

        The part that holds the most rows is 0, and a place where the data never were is −1.
        """
        self._check_columns(points)
        points, shape = as_points(points, self.n_features_in_)
        states = self.counts_.mesh.locate(points, strict=True)
        return np.where(states < 0, -1, self.counts_.parts[states]).reshape(shape)
