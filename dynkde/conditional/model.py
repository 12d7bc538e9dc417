"""The density of y given x: the entry point, which checks arguments and chooses."""

from dataclasses import replace
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike

from dynkde.conditional.arguments import admit, as_pairs, as_problem, require_choice
from dynkde.conditional.default import Stack, fit_stack
from dynkde.conditional.forecasts import ConditionalDensity, Forecasts
from dynkde.conditional.kernel import SELECTORS, fit_kernels
from dynkde.conditional.lookup import Lookup, Question
from dynkde.data.chunks import Floats, Indices
from dynkde.data.inputs import Seed, as_bandwidth, as_points, choose, count
from dynkde.data.support import as_support
from dynkde.density import Density
from dynkde.estimators.base import Estimator
from dynkde.selectors.conditional import as_pair
from dynkde.selectors.problem import warn_of_point_masses
from dynkde.selectors.selection import Selection
from dynkde.sums.conditional import Smoother

ESTIMATORS = ("auto", "priestley-chao", "nadaraya-watson", "local-linear", "mean-adjusted")


class ConditionalKDE(Estimator):
    r"""The conditional density of y given x.

    The default is a blend of mixtures of experts, whose shares, means and scales are smooth
    curves. The named estimators are sums of Gaussian kernels.

    .. math::

        \hat f(y \mid x) = \sum_k \pi_k(x) \, K_{\sigma_k(x)}(y - m_k(x)), \qquad
        \hat f(y \mid x) = \sum_i w_i(x) \, K_{h_y}(y - y_i).

    Parameters
    ----------
    estimator
        - ``"priestley-chao"``: :math:`w_i = (x_{(i)} - x_{(i-1)}) K_{h_x}(x - x_{(i)})`, with x
          sorted and :math:`x_{(0)} = a`. Tied x share their spacing. These weights do not sum
          to 1; see `mass`.
        - ``"nadaraya-watson"``: :math:`w_i = K_{h_x}(x - x_i) / \sum_j K_{h_x}(x - x_j)`.
        - ``"local-linear"``: the weights of a local linear fit, with negative ones set to zero.
        - ``"mean-adjusted"``: Nadaraya-Watson weights, with each :math:`y_i` moved to
          :math:`y_i - m(x_i) + m(x)` along a fitted mean m.
        - ``"auto"``: with the default bandwidth, the blend, fitted to at most 50,000 rows. With
          a reference rule it means Priestley-Chao, and otherwise Nadaraya-Watson.
    bandwidth
        `(hx, hy)`, where hx is a number or one for each conditioning variable, or a selector:

        - ``"ml"`` maximises the held-out likelihood.
        - ``"cv"`` minimises the held-out estimate of the integrated squared error.
        - ``"ref1"`` and ``"ref2"`` minimise the AMISE of a fitted normal model with a linear mean
          and standard deviation, or a quadratic mean and a constant one.
        - ``"auto"`` is ``"ml"`` made safe against ties, outliers and dependence in time.

        Held-out criteria use at most 2¹⁸ rows, or 2,000 where they cannot be binned, and the
        bandwidths are then scaled to n; see `selection_.n_used`.
    support_x
        `(a, b)`, or one such pair for each variable. Priestley-Chao and the reference rules use
        it; by default they take the range of x, widened at each end by the mean spacing.
    periodic
        Whether x is an angle, a time of day or a season, whose period is `support_x`: True,
        False, or one of these for each variable.
    support_y
        `(low, high)`, with None for an open end. Mass beyond a bound is reflected.
    gap
        How many neighbours in time are held out with each row, on each side; the blend counts
        `gap + 1` rows as one instead. By default none, except that ``"auto"`` reads it from the
        residuals' memory.
    exact
        Evaluate a kernel estimator by direct sums. Otherwise large samples, adjusted estimates
        and `ppf` are binned, which changes values by less than 0.1% of the peak.
    nan_policy
        ``"raise"``, or ``"omit"`` to leave out rows with a missing value.

    Attributes
    ----------
    estimator_ : str
        The estimator in use; for the default, the candidate with the most weight.
    bandwidth_ : tuple or None
        `(hx, hy)`, in the units of the data. The blend has none.
    selection_ : Selection or None
        The evidence for the choice.

    References
    ----------
    Konečná (2018) for Priestley-Chao and the selectors; Hyndman, Bashtannyk and Grunwald (1996)
    for mean adjustment; Jacobs, Jordan, Nowlan and Hinton (1991) for mixtures of experts.

    Examples
    --------
    >>> import dynkde as dk
    >>> rng = np.random.default_rng(0)
    >>> x = rng.random(1000)
    >>> model = dk.ConditionalKDE().fit(x, np.sin(2 * np.pi * x) + rng.normal(0, 0.3, 1000))
    >>> model.ppf([0.05, 0.5, 0.95], given=0.25).round(1).tolist()
    [0.5, 1.0, 1.5]
    >>> model.pdf(np.linspace(-2, 2, 50), given=[[0.25], [0.75]]).shape
    (2, 50)
    """

    def __init__(
        self,
        *,
        estimator: str = "auto",
        bandwidth: Any = "auto",
        support_x: Any = None,
        periodic: Any = False,
        support_y: Any = None,
        gap: int | None = None,
        exact: bool = False,
        nan_policy: str = "raise",
    ) -> None:
        self.estimator, self.bandwidth, self.support_x = estimator, bandwidth, support_x
        self.periodic, self.support_y = periodic, support_y
        self.gap, self.exact, self.nan_policy = gap, exact, nan_policy

    def fit(
        self,
        x: ArrayLike,
        y: ArrayLike,
        sample_weight: ArrayLike | None = None,
        groups: ArrayLike | None = None,
    ) -> Self:
        """Learn from `x`, of shape `(n,)` or `(n, d)` with d up to 8, and `y`, in time order.

        `groups` labels each row's orbit or chain, so that no `gap` reaches across a join.

        Raises
        ------
        ValueError
            If a value is missing or outside its support, or a column is constant and so no
            smoothing can be chosen.
        """
        estimator = choose("estimator", self.estimator, ESTIMATORS)
        rule = self.bandwidth if isinstance(self.bandwidth, str) else None
        if estimator == "auto" and rule != "auto":
            estimator = "priestley-chao" if rule in ("ref1", "ref2") else "nadaraya-watson"
        pairs = as_pairs(x, y, sample_weight, groups, self.nan_policy)
        domain = as_support(self.support_x, self.periodic, pairs.ndim - 1)
        range_y = as_support(self.support_y)
        pairs = admit(pairs, domain, range_y)
        gap = None if self.gap is None else count("gap", self.gap, minimum=0)
        problem = as_problem(pairs, domain, estimator, rule, gap or 0)
        if rule is not None:
            choose("bandwidth", rule, SELECTORS)
            require_choice(pairs, gap or 0)
        if rule == "auto":
            warn_of_point_masses(pairs.ties[-1].point_masses)

        estimate: Stack | Smoother
        selection: Selection | None
        h = None
        if estimator == "auto":
            estimate, selection = fit_stack(pairs, domain, gap)
            estimator = selection.candidates[np.asarray(selection.weights).argmax()]
        else:
            fit = fit_kernels(problem, domain, self.bandwidth, gap is None, self.exact)
            estimate, problem, h, selection = fit
        self._problem, self._lookup = problem, Lookup(estimate, problem.pairs, domain, range_y)
        self._remember_columns(x, domain.ndim)
        self.estimator_, self.selection_ = estimator, selection
        self.bandwidth_ = None if h is None else as_pair(h)
        return self

    def pdf(self, y: ArrayLike, given: ArrayLike) -> Floats:
        """The estimate of f(y|x) at x = `given`.

        The two broadcast as in numpy. With d > 1 variables, the last axis of `given` holds them.
        """
        return self._ask(Forecasts.pdf, y, given)

    def logpdf(self, y: ArrayLike, given: ArrayLike) -> Floats:
        """The logarithm of `pdf`, which stays finite far from the data."""
        return self._ask(Forecasts.logpdf, y, given)

    def cdf(self, y: ArrayLike, given: ArrayLike) -> Floats:
        """The probability of a value up to `y`, under the estimate scaled to mass 1."""
        return self._ask(Forecasts.cdf, y, given)

    def ppf(self, q: ArrayLike, given: ArrayLike) -> Floats:
        """The quantiles, which invert `cdf`. For a table, pass `given=x[:, None]`."""
        levels = as_points(q, 1, "q")[0]
        if not np.all((levels >= 0) & (levels <= 1)):
            raise ValueError("q must hold probabilities between 0 and 1")
        return self._ask(Forecasts.ppf, q, given, exact=self.exact)

    def sample(self, given: ArrayLike, rng: Seed = None) -> Floats:
        """One independent draw of y for each x in `given`. Repeat an x to get an ensemble."""
        generator = np.random.default_rng(rng)
        return self._ask(lambda f, _, at: f.sample(at, generator), 0, given)

    def condition(self, x: ArrayLike) -> Density:
        """The distribution of y at one x, with mass 1: its cdf, quantiles, samples and regions."""
        points, _ = self._given(x)
        if len(points) != 1:
            raise ValueError(f"condition takes one value of x; got {len(points)}")
        return ConditionalDensity(self._lookup.range_y, *self._lookup.estimate(points)[:3])

    def predict(self, x: ArrayLike) -> Floats:
        """The regression function, ∫ y f(y|x) dy."""
        return self._ask(lambda f, _, at: f.mean()[at], 0, x, by_row=True)

    def mass(self, x: ArrayLike) -> Floats:
        """∫ f(y|x) dy. It is 1, except that Priestley-Chao's falls to about ½ at a and b."""
        return self._ask(lambda f, _, at: f.mass[at], 0, x, by_row=True)

    def score(self, x: ArrayLike, y: ArrayLike) -> float:
        """The sum of log f(y|x), with f scaled to mass 1, which `GridSearchCV` maximises."""
        self._check_columns(x)
        x, y = np.hsplit(as_pairs(x, y, None, None, self.nan_policy).points, [-1])
        return -float(self._ask(Forecasts.log_score, y[:, 0], x, by_row=True).sum())

    def criterion(self, method: str, hx: ArrayLike, hy: ArrayLike) -> Floats:
        r"""A criterion on the fitted data, with a row for each hx. Lower is better.

        With :math:`f_{-i}` the estimate without row i and its `gap` neighbours, ``"ml"`` is the
        mean of :math:`-\log f_{-i}(y_i \mid x_i)` and ``"cv"`` that of
        :math:`\int f_{-i}(y \mid x_i)^2 dy - 2 f_{-i}(y_i \mid x_i)`. For the default, they are
        those of Nadaraya-Watson.
        """
        ndim = self.n_features_in_
        problem = replace(self._problem, method=choose("method", method, ("ml", "cv")))
        require_choice(problem.pairs, problem.gap)
        hxs = np.array([as_bandwidth(row, ndim, "hx") for row in as_points(hx, ndim, "hx")[0]])
        return problem.criterion(hxs, as_bandwidth(hy, np.size(hy), "hy"))

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.target_tags.required = True
        tags.input_tags.allow_nan = self.nan_policy == "omit"
        return tags

    def _ask(
        self, question: Question, values: Any, given: Any, by_row: bool = False, exact: bool = True
    ) -> Floats:
        x, which = self._given(given, by_row)
        return self._lookup.ask(question, values, x, which, exact)

    def _given(self, given: ArrayLike, by_row: bool = False) -> tuple[Floats, Indices]:
        """The distinct values of x, and which stands at each place, or in each row, of `given`."""
        ndim = self.n_features_in_
        self._check_columns(given)
        points, shape = as_points(given, ndim, "given")
        points, which = self._lookup.locate(points)
        is_rows = by_row or ndim > 1 or hasattr(given, "columns")
        return points, which.reshape(shape if is_rows else np.shape(given))
