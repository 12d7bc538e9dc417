"""The README's two tables, computed from `benchmarks/results`, so that they cannot drift."""

import json
import re

from scipy.stats import gmean

from benchmarks.systems import CURVED
from benchmarks.timing import RESULTS

README = RESULTS.parents[1] / "README.md"
BLOCK = re.compile(r"(?s)(?<=<!-- results -->\n).*?(?=<!-- end -->)")


def load(name):
    return json.loads((RESULTS / f"{name}.json").read_text(encoding="utf-8"))


def errors():
    """Each task, its rival, and the rival's error over ours in every case."""
    cells = [cell["error"] for cell in load("floor")["cells"]]
    ratios = [e["scipy"] / e[way] for e in cells for way in e if way != "scipy"]
    yield "The defaults on ordinary data, in 1 to 6 dimensions", "scipy", ratios

    curved = [row for row in load("accuracy")["cases"]["noise-free"] if row["system"] in CURVED]
    blind = "smoothers, which ignore the order"
    for task, method in (
        ("`KDE(support=...)` on orbits of curved maps", "KDE"),
        ("`invariant_density` on those, free of noise", "invariant_density"),
    ):
        yield task, blind, [row["ratio"][method] for row in curved]

    noise = load("noise")
    for level in "0.001", "0.01":
        cases = noise["smooth maps"]["cases"][level] + noise["other maps"]["cases"][level]
        task = f"Maps of the line under {100 * float(level):g}% noise, not stated"
        yield task, blind, [case["gain"] for case in cases]

    stated = noise["other maps, no support, noise stated"]["cases"]
    task = "Maps of the line under 1 or 3% noise, stated, with no support"
    yield task, "our own, ignoring the order", [c["gain"] for each in stated.values() for c in each]

    groups = load("learned")["groups"]
    for task, group in (
        ("Maps and flows in several dimensions", "whole state"),
        ("One of their coordinates, with 1% noise", "one coordinate, 1% noise"),
        ("Maps of the line with process noise", "process noise"),
    ):
        yield task, "smoothers and reservoirpy", [case["gain"] for case in groups[group].values()]
    for task, group in ("Random series, no support", "little to learn"), ("Real series", "real"):
        yield task, blind, [case["gain"] for case in groups[group].values()]

    short = load("equilibrium")["accuracy"]["short"]["landscapes"]
    yield "Equilibrium from short runs", "deeptime", [case["gain"] for case in short.values()]
    models = load("conditional")["accuracy"]["cases"]
    yield "`ConditionalKDE`", "statsmodels and fastkde", [case["gain"] for case in models]


def times():
    """Each task, its rival, and the rival's time over ours in every case."""
    rows = [row for row in load("speed")["rows"] if len(row["seconds"]) > 1]

    def leads(task, least=0, most=10**9):
        seconds = [r["seconds"] for r in rows if task in r["task"] and least <= r["n"] <= most]
        return [min(t for who, t in s.items() if who != "dynkde") / s["dynkde"] for s in seconds]

    yield "A grid on the line, n = 10³ to 10⁵", "KDEpy and statsmodels", leads("grid", most=10**5)
    yield "Grids in 1 to 3 dimensions, n from 10⁶", "those, and R's ks", leads("grid", least=10**6)
    yield "A cross-validated bandwidth", "R and statsmodels", leads("LSCV")
    yield "The default with a support, n = 10⁵", "GetDist", leads("support")
    forest = load("forest")["times"]
    yield "A forecast's fit and quantiles", "quantile-forest", [row["speedup"] for row in forest]
    frames = load("equilibrium")["speed"].values()
    yield "Equilibrium from 10⁶ frames", "deeptime", [t["deeptime"] / t["dynkde"] for t in frames]


def shown(ratio):
    return f"{ratio:.0f}" if ratio >= 10 else f"{ratio:.{1 if ratio >= 2 else 2}f}"


def table(title, rows):
    lines = [f"| {title} | Best of | Mean | Worst | Cases |", "|---|---|---|---|---|"]
    for task, rival, ratios in rows:
        figures = f"{shown(gmean(ratios))} | {shown(min(ratios))} | {len(ratios)}"
        lines.append(f"| {task} | {rival} | {figures} |")
    return "\n".join(lines) + "\n"


def tables():
    """Both tables, in Markdown."""
    return f"\n{table('L1 error', errors())}\n{table('Time', times())}\n"


def update_readme():
    README.write_text(BLOCK.sub(lambda _: tables(), README.read_text("utf-8")), "utf-8")
