"""What each rule of the kernel estimate's band is worth, on cases that are not reported.

python -m benchmarks.tuning.bands [a part of the rule's name] [runs]
"""

import sys
from unittest.mock import patch

import numpy as np
from scipy import stats

import dynkde as dk
from benchmarks.coverage import measure
from benchmarks.coverage_cases import Case, copula, kde, switching
from dynkde.bands import band, kernel_limits
from dynkde.data import batches


def cases(runs: int) -> dict[str, Case]:
    heavy, corner, ramp = stats.t(4), stats.laplace_asymmetric(1.3), stats.powerlaw(2)
    wells = dk.maps.metropolis(means=(-2, 2), sds=0.5).density
    reflected = kde(support=(0, 1), boundary="reflection")
    ends = {"peak": 0.0, "tail": heavy.ppf(0.002)}
    return {
        "short": Case(copula(heavy, 0, 60), heavy, runs=runs, places=ends),
        "normal": Case(copula(stats.norm(), 0, 150), stats.norm(), runs=runs, places={"peak": 0.0}),
        "slow": Case(copula(heavy, 0.97, 1500), heavy, runs=runs, places=ends),
        "corner": Case(copula(corner, 0.3, 1000), corner, runs=runs, places={"peak": 0.0}),
        "ramp": Case(copula(ramp, 0.6, 1000), ramp, reflected, runs, {"bound": 1.0}),
        "wells": Case(switching(9, 1500), wells, runs=runs),
    }


def _symmetric(mean, variance, visit, critical):
    return mean + np.array([[-1], [1]]) * critical * np.sqrt(variance)


_counts, _corrected = kernel_limits._count_limits, kernel_limits.corrected
RULES = {
    "as it is": (kernel_limits, {"_TINY": kernel_limits._TINY}),
    "no bias correction": (band, {"corrected": band.smoothed}),
    "no corners": (band, {"corrected": lambda *given: _corrected(*given)[[0, 0]]}),
    "bandwidths h and √2 h": (kernel_limits, {"_NARROW": 1, "_WIDE": 2**0.5}),
    "bandwidths h / √2 and h": (kernel_limits, {"_NARROW": 0.5**0.5, "_WIDE": 1}),
    "no skewness": (kernel_limits, {"_count_limits": _symmetric}),
    "no imagined visit": (
        kernel_limits,
        {"_count_limits": lambda mean, variance, visit, t: _counts(mean, variance, 1e-30, t)},
    ),
    "Bonferroni": (
        kernel_limits,
        {"_joint_critical": lambda batches, _, level, m: batches.student(1 - (1 - level) / m)},
    ),
    "no loss at cuts": (batches, {"_LOSS_AT_CUT": 0}),
    "at least 5 blocks": (batches, {"_FEWEST_BLOCKS": 5}),
}


def main(pattern: str = "", runs: str = "200") -> None:
    for rule, (module, changes) in RULES.items():
        if pattern in rule:
            print(rule)
            with patch.multiple(module, **changes):
                for name, case in cases(int(runs)).items():
                    found = measure(case).items()
                    print(f"  {name:7}", *(f"{k} {v:.2f}," for k, v in found if type(v) is float))


if __name__ == "__main__":
    main(*sys.argv[1:])
