"""How often 95% error bars hold the true value, and how wide they are.

    python -m benchmarks.coverage              # every case; writes results/coverage.json
    python -m benchmarks.coverage wells 20     # the cases whose names hold "wells", 20 runs each

A *width* is the mean half-width over the 95th percentile of the actual errors, so 1 is just what
those errors require. A band's is summed over the points before dividing, and for the dynamics the
median is taken. A coverage has a standard error of 0.018 with 200 runs, 0.026 with 100 and 0.06
with 20, so the slowest methods' rows are rough. A band's coverage is a mean over a dozen points,
and `band error` is its standard error. The cases are in `coverage_cases.py`.
"""

import sys
import warnings
import zlib
from collections import Counter
from dataclasses import replace
from typing import Any

import numpy as np
from scipy import stats

import dynkde as dk
from benchmarks.coverage_cases import Case, cases
from benchmarks.timing import save
from dynkde.data.chunks import Floats
from dynkde.estimators.estimate import Estimate

LEVELS = np.linspace(0.05, 0.95, 10)  # the quantiles at which a band is read


def sharing_replicates(estimate: Estimate, rng: np.random.Generator) -> Estimate:
    """The same estimate, with its replicates drawn once for all the questions below."""
    made, drawn = estimate.provenance_, []
    if (replicates := made.replicates) is None:
        return estimate

    def once(count: int, _: np.random.Generator) -> list[Any]:
        if not drawn:
            drawn.extend(replicates(count, rng))
        return drawn

    return Estimate(estimate.density_, replace(made, replicates=once))


def one_run(case: Case, seed: Any) -> tuple[str, dict[str, Floats]]:
    """The method that answered, and for each question the rows: truth, estimate, low, high."""
    rng = np.random.default_rng(seed)
    fit = sharing_replicates(case.fit(case.draw(rng)), rng)
    u, tercile = np.r_[list(case.places.values()), case.law.ppf(LEVELS)], case.law.ppf(1 / 3)
    points, heights = np.squeeze(np.outer(u, np.ones(fit.ndim))), case.law.pdf(u) ** fit.ndim
    below = lambda x: np.reshape(x, (len(x), -1))[:, 0] < tercile  # noqa: E731
    answers: dict[str, Any] = {
        "band": (heights, dk.confidence_band(fit, points, rng=rng)),
        "simultaneous": (heights, dk.confidence_band(fit, points, simultaneous=True, rng=rng)),
        "share": (1 / 3, dk.confidence_interval(fit, below, rng=rng)),
    }
    if case.dynamics and fit.dynamics is not None:
        measure, truth = case.dynamics
        answers["dynamics"] = truth, dk.confidence_interval(fit, dynamics=measure, rng=rng)
    return fit.method, {
        name: np.reshape([truth, bar.estimate, bar.low, bar.high], (4, -1))
        for name, (truth, bar) in answers.items()
    }


def measure(case: Case, stream: int = 0) -> dict[str, Any]:
    """Coverage and width for each question, and the share of runs that were warned about."""
    methods, found, warned = Counter[str](), dict[str, list[Floats]](), 0
    for seed in range(case.runs):
        with warnings.catch_warnings(record=True, action="always") as heard:
            method, answers = one_run(case, (stream, seed))
        methods[method] += 1
        warned += bool(heard)
        for name, rows in answers.items():
            found.setdefault(name, []).append(rows)
    result: dict[str, Any] = {"warned": warned / case.runs}
    for name, runs in found.items():
        truth, estimate, low, high = np.stack(runs, axis=1)
        held = (low <= truth) & (truth <= high)
        if name == "dynamics":
            result["runs with dynamics"] = len(runs)
        if name == "simultaneous":
            result[name] = held.all(axis=1).mean()
            continue
        needed = np.quantile(np.abs(estimate - truth), 0.95, axis=0, method="weibull")
        typical = np.median if name == "dynamics" else np.mean  # a timescale may be unbounded
        result |= {name: held.mean(), f"{name} width": typical(high - low) / 2 / needed.mean()}
        if name == "band":
            result["band error"] = stats.sem(held.mean(axis=1))
            for k, place in enumerate(case.places):
                half = np.mean(high[:, k] - low[:, k]) / 2
                result |= {place: held[:, k].mean(), f"{place} width": half / needed[k]}
    rounded = {name: round(float(value), 3) for name, value in result.items()}
    return {"runs": case.runs, "methods": dict(methods)} | rounded


def main(pattern: str = "", runs: str = "") -> None:
    results = {}
    for name, case in cases().items():
        if pattern in name:
            stream = zlib.crc32(name.encode())  # so that no two cases share their luck
            results[name] = measure(replace(case, runs=int(runs or case.runs)), stream)
            print(name, results[name], flush=True)
    if not pattern and not runs:
        save("coverage", {"cases": results}, [])


if __name__ == "__main__":
    main(*sys.argv[1:])
