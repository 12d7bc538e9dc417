"""Which steps are worth running: their units, their order, their features and their noise."""

from dataclasses import replace

import numpy as np

from dynkde.conditional.basis import spread_out
from dynkde.data.chunks import Floats, Indices
from dynkde.data.sample import Sample
from dynkde.dynamics.learned.bumps import Bumps, Regression
from dynkde.dynamics.learned.noise import separate_noise
from dynkde.dynamics.learned.screen import possible_orders
from dynkde.dynamics.learned.step import Step, fit_step, states_of
from dynkde.dynamics.learned.units import Units
from dynkde.estimators.estimate import Declined
from dynkde.progress import progress

_WIDTHS = np.array([0.4, 1.0, 2.5, 6.0])  # times the root of the state's size
_EXACT = 1e-4  # a step with less error has nothing to gain from further work
_HOPELESS = 2.5  # and one with more would get no weight from the judge
_SLIGHTLY, _CLEARLY = 0.01, 0.1  # differences of loss; the first is 20 nats at 2,000 rows
_MOST_KINKS, _KNOTS, _ZOOMS = 4, 64, 3  # the last two place a kink to about a millionth
_LUCK = 0.004  # the loss that the best of many needless kinks may gain
_POWERS = np.linspace(0.3, 1, 15)  # from a cusp that is sharper than a square root, to a corner
# These sizes keep the search within about three seconds.
_FEW_BUMPS, _BUMPS, _DELAY_BUMPS, _MANY_BUMPS = 80, 200, 300, 400
_SEARCH_ROWS, _FINAL_VALUES = 2500, 16_000
_ROWS_PER_BUMP, _STRETCH = 3, 64


def choose_units(sample: Sample, lag: int, linear: Units) -> Units:
    """Logarithms of the columns that are positive and vary, if a small step predicts better so."""
    logs = Units.of(sample.points, (sample.low > 0) & (sample.high > 2 * sample.low))
    if not np.any(logs.logged):
        return linear
    order = 2 if sample.ndim < 3 and 2 in possible_orders(sample, lag) else 1
    windows = sample.points[_windows(sample, order, lag, _SEARCH_ROWS)]
    plain, logged = (_fit(u.inward(windows), _FEW_BUMPS).loss + u.stretch for u in (linear, logs))
    return logs if logged < plain - _SLIGHTLY else linear


def propose_steps(sample: Sample, lag: int) -> list[Step]:
    """Steps for a sample in standard units, with and without observation noise, the best first."""
    x, ndim, plain = sample.points, sample.ndim, []
    for order in progress(possible_orders(sample, lag), "learning the step"):
        step = _fit(windows := x[_windows(sample, order, lag, _SEARCH_ROWS)], _BUMPS)
        plain.append(_add_kinks(step, windows) if order == 1 or order * ndim <= 3 else step)
        best = min(plain, key=lambda step: step.loss + _SLIGHTLY * np.log(step.order))
        if best.error < _EXACT or (order * ndim > 2 and plain[-1].loss > best.loss + _CLEARLY):
            break

    if best.error > _HOPELESS:
        raise Declined("the step is too rough, or too noisy, to be learned from so few rows")

    # Past values help to average noise away, so the states behind it need no more of them.
    simpler = [step for step in plain if step.order <= best.order and best.error > _EXACT]
    simpler = simpler[-4:] if ndim == 1 else simpler[: max(4 // ndim, 1)]
    noisy = [_separate(step, sample, lag) for step in progress(simpler, "finding noise")]
    finer = _with_more_bumps(best, x[_windows(sample, best.order, lag, _SEARCH_ROWS)])
    first, *others = sorted([finer, *noisy], key=lambda step: step.loss)
    return [_with_more_rows(first, sample, lag), *others]


def _separate(plain: Step, sample: Sample, lag: int) -> Step:
    """A step with observation noise, with the order and the kinks of a plain one."""
    centres = _centres(plain.states, _BUMPS if plain.order <= 2 else _DELAY_BUMPS)
    rows = _windows(sample, plain.order, lag, _SEARCH_ROWS)
    step = separate_noise(replace(plain.bumps, centres=centres), sample.points, rows)
    # Its shocks are normal, so it must not take a plain step's place by luck.
    return replace(step, loss=step.loss + 2 * _SLIGHTLY)


def _centres(states: Floats, most: int) -> Floats:
    return spread_out(states, min(most, len(states) // _ROWS_PER_BUMP))


def _fit(windows: Floats, size: int) -> Step:
    centres = _centres(states_of(windows), size)
    return fit_step(windows, [Bumps(centres, w) for w in _WIDTHS * np.sqrt(centres.shape[1])])


def _add_kinks(step: Step, windows: Floats) -> Step:
    """Add kinks one at a time, each where it helps most, for as long as the step gains by them."""
    states, targets = step.states, windows[:, -1]
    widths = _WIDTHS * np.sqrt(states.shape[1])
    while _EXACT < step.error < _HOPELESS and len(step.bumps.kinks) < _MOST_KINKS:
        regression = Regression(replace(step.bumps, width=widths[-1]), states)  # too wide to bend
        ridge = regression.fit(targets)[2]
        knots = np.quantile(states, np.linspace(0.01, 0.99, _KNOTS), axis=0)
        sizes = np.abs(states[:, None] - knots).reshape(len(states), -1)
        at, axis = divmod(int(regression.gains(sizes, targets, ridge).argmax()), states.shape[1])
        knots, power = knots[:, axis], 1.0
        for _ in range(_ZOOMS):
            knots = np.linspace(knots[max(at - 1, 0)], knots[min(at + 1, _KNOTS - 1)], _KNOTS)
            sizes = np.abs(states[:, [axis]] - knots)
            at = int(regression.gains(sizes**power, targets, ridge).argmax())
            power = _POWERS[regression.gains(sizes[:, [at]] ** _POWERS, targets, ridge).argmax()]
        kinks = (*step.bumps.kinks, (axis, knots[at], power))
        kinked = fit_step(windows, [Bumps(step.bumps.centres, width, kinks) for width in widths])
        # Observation noise blurs a kink until it gains next to nothing, so one is let in freely.
        needed = -_LUCK if len(kinks) == 1 and power == 1 else _LUCK
        if kinked.loss > step.loss - needed or kinked.error > step.error:
            break
        step = kinked
    return step


def _with_more_bumps(step: Step, windows: Floats) -> Step:
    if step.error < _EXACT:
        return step
    bumps = replace(step.bumps, centres=_centres(step.states, _MANY_BUMPS))
    finer = fit_step(windows, [replace(bumps, width=0.6 * bumps.width), bumps])
    return finer if finer.loss < step.loss - _CLEARLY else step


def _with_more_rows(step: Step, sample: Sample, lag: int) -> Step:
    most = _FINAL_VALUES // (sample.ndim + 1 if step.noise.any() else 1)
    rows = _windows(sample, step.order, lag, most)
    if len(rows) < 1.2 * _SEARCH_ROWS:
        return step
    if step.noise.any():
        return separate_noise(step.bumps, sample.points, rows)
    return fit_step(sample.points[rows], [step.bumps])


def _windows(sample: Sample, order: int, lag: int, most: int) -> Indices:
    """At most about `most` windows, in stretches from all over, with overlapping ones adjacent."""
    rows = sample.delays(order + 1, lag)
    times = rows[:, 0] if sample.times is None else sample.times[rows[:, 0]]
    rows = rows[np.argsort(times % lag, kind="stable")]
    stretch = np.arange(len(rows)) // _STRETCH
    return rows[stretch * most % len(rows) < most]
