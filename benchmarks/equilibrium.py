"""Equilibrium and the slowest timescale from short and from long runs, beside deeptime.

Run `python -m benchmarks.equilibrium [accuracy|speed]`. The method's constants were tuned on other
landscapes. deeptime's reversible Markov model counts steps on a regular grid, and is given the
number of cells, and where the coordinate is not Markov the lag, that is best in hindsight.
"""

import json
import sys
import time
import warnings
from dataclasses import replace

import numpy as np

import dynkde as dk
from benchmarks.landscapes import Landscape, bump
from benchmarks.timing import RESULTS, save

REVERSIBLE = {
    "tilted quartic": Landscape(lambda x: 2.5 * (x**2 - 1) ** 2 - 0.6 * x, (-1,)),
    "unequal widths": Landscape(lambda x: 2 * x**4 + 0.8 * x**3 - 5 * x**2 - 0.6 * x, (1,), 2.8),
    "three wells": Landscape(lambda x: 1.2 * x**2 * (x**2 - 2.2) ** 2 + 0.5 * x, (1.5,)),
    "Gaussian barrier": Landscape(
        lambda x: 0.6 * x**2 + 0.5 * x + 4 * bump(x**2 / 0.1), (1,), 5, 0.02
    ),
    "normal mixture": Landscape(
        lambda x: -np.log(0.65 * bump((x + 1) ** 2 / 0.16) + 0.35 * bump((x - 1) ** 2 / 0.1)),
        (1,),
        3.2,
    ),
    "rippled": Landscape(lambda x: 2 * (x**2 - 1) ** 2 + 0.5 * x + 0.4 * np.cos(7 * x), (1,)),
    "torsion": Landscape(
        lambda x: 1.4 * np.cos(3 * x) - 0.7 * np.cos(x - 1), (-1,), np.pi, 0.02, True
    ),
    "varying mobility": Landscape(
        lambda x: 3 * (x**2 - 1) ** 2 + 0.4 * x, (1,), mobility=lambda x: np.exp(0.5 * x)
    ),
    "dented barrier": Landscape(  # so nearly a quartic that it can be mistaken for one
        lambda x: 2.8 * (x**2 - 1) ** 2 - 0.5 * x - 0.8 * bump((x - 0.25) ** 2 / 0.07), (-1,)
    ),
    "bent valley, 2-D": Landscape(
        lambda x, y: 2.5 * (x**2 - 1) ** 2 + 0.5 * x + 4 * (y - 0.6 * np.sin(x)) ** 2, (1, 0.5)
    ),
    "two torsions": Landscape(
        lambda x, y: 1.5 * np.cos(2 * x) + 0.5 * np.sin(x) + np.cos(2 * y) + 0.7 * np.sin(x + y),
        (1.6, 1.6),
        np.pi,
        0.04,
        True,
    ),
    "3-D": Landscape(
        lambda x, y, z: (
            2.5 * (x**2 - 1) ** 2 + 0.4 * x + 3 * (y + 0.2 * x) ** 2 + 4 * (z - y / 2) ** 2
        ),
        (1, -0.2, 0),
        2.2,
    ),
}
OTHERS = {
    "swirl, 2-D": Landscape(
        lambda x, y: 2.5 * (x**2 - 1) ** 2 + 0.4 * x + 4 * y**2, (1, 0), swirl=1.0
    ),
    "inertia": Landscape(
        lambda x: 2.5 * (x**2 - 1) ** 2 + 0.6 * x, (1,), mass=0.03, interval=0.025
    ),
    "hidden coordinate": Landscape(
        lambda x, y: 2.5 * (y**2 - 1) ** 2 + 0.4 * y + 4 * (x - y) ** 2, (1, 1), 3, 0.02, seen=1
    ),
}
OTHERS["inertia, brief runs"] = OTHERS["inertia"]
BRIEF = 2000, 25, 0.87  # its design of short runs, which leaves little time to outwait the inertia
DESIGNS = {"short": (1000, 50, 0.87), "long": (1, 20_000, 0.0)}  # runs, steps, biased starts
REPEATS = {1: 32, 2: 6, 3: 4}
CELLS = {1: (20, 30, 60, 100), 2: (12, 20, 30), 3: (8, 12)}


def theirs(runs, cells, lag):
    """deeptime's density as a function, and its slowest timescale."""
    from deeptime.markov import TransitionCountEstimator
    from deeptime.markov.msm import MaximumLikelihoodMSM

    ndim, low, high = runs.shape[2], runs.min(axis=(0, 1)), runs.max(axis=(0, 1))

    def cell(points):
        index = ((points - low) / (high - low) * cells).astype(int).clip(0, cells - 1)
        return np.ravel_multi_index(np.moveaxis(index, -1, 0), (cells,) * ndim)

    counter = TransitionCountEstimator(lag, "sliding", sparse=ndim > 1)
    counts = counter.fit_fetch(list(cell(runs).astype(np.int32))).submodel_largest()
    model = MaximumLikelihoodMSM(reversible=True, sparse=ndim > 1, maxerr=1e-7).fit_fetch(counts)
    heights = np.zeros(cells**ndim)
    heights[counts.state_symbols] = model.stationary_distribution / np.prod((high - low) / cells)

    def pdf(points):
        return heights[cell(points)] * np.all((low <= points) & (points <= high), axis=1)

    return pdf, model.timescales(1)[0]


def table(runs, landscape):
    groups = np.repeat(np.arange(len(runs)), runs.shape[1])
    where = {"support": landscape.support, "periodic": landscape.periodic}
    return runs.reshape(len(groups), -1), groups, where


def compare(landscape, count, length, bias, rng):
    """Mean L1 errors, and mean errors in the logarithm of the slowest timescale."""
    repeats = REPEATS[landscape.ndim]
    starts = landscape.draw(repeats * count, rng, bias)
    data = replace(landscape, substeps=4).run(starts, length, rng)
    lags = (1, 10) if landscape.mass or landscape.seen else (1,)
    ours, peers, warned = [], [], 0
    for runs in data.reshape(repeats, count, length, -1):
        x, groups, where = table(runs, landscape)
        with warnings.catch_warnings(record=True, action="always") as caught:
            best = dk.invariant_density(x, groups=groups, **where)
            warned += bool(caught)
            counted = dk.TransferOperator(reversible=True, **where).fit(x, groups=groups)
            model = best.dynamics if best.method == "Markov model" else counted
            times = model.timescales()[0], counted.timescales()[0]
        ours.append([landscape.error(best.pdf), *times])
        fits = [theirs(runs, cells, lag) for cells in CELLS[landscape.ndim] for lag in lags]
        peers.append([(landscape.error(pdf), time) for pdf, time in fits])
    ours, peers = np.array(ours), np.array(peers)
    peer = peers[:, peers[..., 0].mean(axis=0).argmin(), 0]
    gain = peer.mean() / ours[:, 0].mean()
    row = {
        "repeats": repeats,
        "warned": warned,
        "L1": {"dynkde": ours[:, 0].mean(), "deeptime": peer.mean()},
        "gain": gain,
        "gain's error": np.std(peer - gain * ours[:, 0], ddof=1) / ours[:, 0].mean() / repeats**0.5,
    }
    if np.isfinite(landscape.timescale):
        mine, others = (
            np.abs(np.log(times / landscape.timescale)).mean(axis=0)
            for times in (ours[:, 1:], peers[..., 1])
        )
        row["timescale"] = {"dynkde": mine[0], "counted": mine[1], "deeptime": others.min()}
    return row


def accuracy():
    results = {}
    for design in DESIGNS:
        rows = {}
        for seed, (name, landscape) in enumerate((REVERSIBLE | OTHERS).items()):
            if "brief" in name and design == "long":
                continue
            plan = BRIEF if "brief" in name else DESIGNS[design]
            rows[name] = row = compare(landscape, *plan, np.random.default_rng(seed))
            print(design, name, json.dumps(rounded(row)), flush=True)
        gains = {name: row["gain"] for name, row in rows.items()}
        times = [rows[name]["timescale"] for name in REVERSIBLE]
        summary = {
            "gain": geometric_mean(gains.values()),
            "gain, reversible": geometric_mean(gains[name] for name in REVERSIBLE),
            "gain, reversible on a line": geometric_mean(
                gains[name] for name, each in REVERSIBLE.items() if each.ndim == 1
            ),
            "least gain": min(gains.values()),
            "timescale gain": geometric_mean(t["deeptime"] / t["dynkde"] for t in times),
            "timescale gain, counted": geometric_mean(t["deeptime"] / t["counted"] for t in times),
        }
        print(design, rounded(summary), flush=True)
        results[design] = {"summary": summary, "landscapes": rows}
    return results


def speed():
    """CPU seconds for a million frames in 20,000 runs."""
    results, rng = {}, np.random.default_rng(0)
    for name in "tilted quartic", "two torsions", "3-D":
        landscape = replace(REVERSIBLE[name], substeps=2)
        runs = landscape.run(landscape.draw(20_000, rng, 0.87), 50, rng)
        x, groups, where = table(runs, landscape)
        start = time.process_time()
        best = dk.invariant_density(x, groups=groups, **where)
        middle = time.process_time()
        theirs(runs, CELLS[landscape.ndim][-1], 1)
        results[name] = {"dynkde": middle - start, "deeptime": time.process_time() - middle}
        print(name, rounded(results[name]), f"L1 {landscape.error(best.pdf):.3f}", best.reason[:90])
    return results


def geometric_mean(values):
    return np.exp(np.mean(np.log(list(values))))


def rounded(value):
    if isinstance(value, dict):
        return {key: rounded(each) for key, each in value.items()}
    return value if isinstance(value, int) else round(float(value), 3)


if __name__ == "__main__":
    path, parts = RESULTS / "equilibrium.json", {"accuracy": accuracy, "speed": speed}
    old = json.loads(path.read_text()) if path.exists() else {}
    new = {name: rounded(parts[name]()) for name in sys.argv[1:] or parts}
    save("equilibrium", {name: (old | new).get(name) for name in parts}, ["deeptime"])
