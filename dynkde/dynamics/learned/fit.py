"""Learn the step from the data, and run it long."""

from collections.abc import Iterator
from dataclasses import replace
from functools import partial

import numpy as np

from dynkde.data.chunks import Floats
from dynkde.data.sample import Sample
from dynkde.data.support import Support
from dynkde.density import Density
from dynkde.distributions import Mixture
from dynkde.dynamics.judge import weigh_run
from dynkde.dynamics.learned.run import LongRun, tabulate
from dynkde.dynamics.learned.screen import choose_lag, require_nonlinear
from dynkde.dynamics.learned.search import choose_units, propose_steps
from dynkde.dynamics.learned.step import MEMBERS, Step
from dynkde.dynamics.learned.transition import LearnedTransition
from dynkde.dynamics.learned.units import Units
from dynkde.dynamics.noise.fit import fit_noisy
from dynkde.estimators.estimate import Declined, Estimate, Provenance
from dynkde.smoother import smooth
from dynkde.sums.images import fold_sample

_MOST_ROWS = 2**17  # longer data are themselves nearly as good as a run
_LEAST_TRUST, _FULL_TRUST = 1 / 3, 0.95  # outside these, one part is not worth its time
_UNSEEN_NOISE = 1e-3  # in standard units: a bin of the run is four times as wide
_MOST_ALIKE = 0.6  # of neighbouring residuals, in sign; noise gives 0.5, to within 0.04 at worst
_RIVALS, _SURENESS = 16, 4.0  # for replicates; the second was tuned for coverage
# Walkers and steps. A step that is not precise drifts in a long run, so it gets many short ones.
_PRECISE = 0.05
_SHORT, _LONG = (2304, 400), (1024, 2048)


def fit_learned(sample: Sample, domain: Support, noise: float | str = 0.0) -> Estimate:
    """The density of a long run of a step that is learned from the sample.

    With `noise=0` it is that of the recorded values, and otherwise of the states behind them.
    As far as the run is not trusted, it is mixed with the estimate that ignores the dynamics.

    Raises
    ------
    Declined
        If there is no step to learn, or none that runs as the data do.
    """
    if len(sample) > _MOST_ROWS:
        raise Declined("the data are about as long as a run would be")
    if not np.all(sample.high > sample.low) or sample.is_sorted:
        raise Declined("the rows are sorted, or a column is constant")
    units = Units.of(sample.points)
    standard = sample.moved(units.inward(sample.points))
    lag = choose_lag(standard)
    require_nonlinear(standard, lag)
    if any(ties.point_masses for ties in sample.ties):
        raise Declined("a smooth step cannot make a point mass")
    if not noise and not domain.periodic.any():  # noise that is to be removed is additive
        units = choose_units(sample, lag, units)
    steps = propose_steps(sample.moved(units.inward(sample.points)), lag)
    step = _with_noise(steps, noise, units.scale)
    if domain.has_boundary and not domain.periodic.any():
        if _misses_a_curve(step):
            raise Declined("it misses a curve in a regular way, so a fitted shape may be better")
        step = replace(step, walls=(units.inward(domain.low), units.inward(domain.high)))
    inside = domain.admit(fold_sample(sample, domain)) if noise else sample
    smoothed = [smooth(inside.columns([k]), domain.axis(k)) for k in range(sample.ndim)]
    rng = np.random.default_rng(0)
    states, lost = step.run(*(_LONG if step.error < _PRECISE else _SHORT), rng)
    records = rng.normal(states, step.noise) if step.noise.any() else states
    trust = weigh_run(units.outward(records), sample, smoothed, lost, step.error, step.order)
    if trust < _LEAST_TRUST:
        raise Declined("its run strays from the data, or would not improve on a smoother")
    run = tabulate(states if noise else records, domain, units)

    removed: float | Floats = 0.0
    if noise and step.noise.any():
        level, step = units.scale * step.noise, replace(step, noise=0 * step.noise)
        removed = level if sample.ndim > 1 else float(level[0])
    reason = f"a step learned from the last {step.order} value(s) runs as the data do"
    density: Density = run
    rival = None
    if trust < _FULL_TRUST:
        if np.any(removed):
            rival = fit_noisy(sample, domain, removed)
        else:
            rival = smooth(inside, domain, always_blend=True)
        density = Mixture([run, rival], [trust, 1 - trust])
        reason += f", and has weight {trust:.2f} beside the {rival.method}"
    model = LearnedTransition(step.combined(np.zeros(MEMBERS)), units, lag, run)
    made = Provenance("learned step", reason, sample, noise=removed, dynamics=model)
    replicates = partial(_replicates, made, run, step, trust, rival)
    return Estimate(density, replace(made, replicates=replicates))


def _with_noise(steps: list[Step], noise: float | str, scale: Floats) -> Step:
    """The best step or, if the noise was stated, the best that finds about as much."""
    level = 0 if isinstance(noise, str) else noise / scale
    for step in steps:
        if not np.any(level) or np.all(np.abs(step.noise - level) <= level / 2 + _UNSEEN_NOISE):
            return step
    raise Declined("no step finds the noise that was stated")


def _misses_a_curve(step: Step) -> bool:
    """Whether a map of the line leaves not noise but misfit: a bias that the judge cannot see."""
    if step.states.shape[1] > 1 or step.noise.any():
        return False
    signs = np.sign(step.shocks[step.states[:, 0].argsort(), 0])
    return bool(np.mean(signs[1:] == signs[:-1]) > _MOST_ALIKE)


def _replicates(
    made: Provenance,
    run: LongRun,
    step: Step,
    trust: float,
    rival: Estimate | None,
    count: int,
    rng: np.random.Generator,
) -> Iterator[Estimate]:
    """The run and its step, pulled at random, and the rival redrawn, in an uncertain share."""
    others = [] if rival is None else list(rival.provenance_.redraw(_RIVALS, rng))
    for k in range(count):
        pulls = rng.standard_normal(MEMBERS)
        density: Density = (redrawn := run.replicate(pulls, rng))
        if others:
            shares = rng.dirichlet(_SURENESS * np.array([trust, 1 - trust]))
            density = Mixture([redrawn, others[k % len(others)]], shares)
        model = replace(made.dynamics, model=step.combined(pulls), density=redrawn)
        yield Estimate(density, replace(made, dynamics=model))
