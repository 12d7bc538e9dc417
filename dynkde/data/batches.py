"""The variance of an average over time, from how much blocks of the series disagree."""

import math
from dataclasses import dataclass

import numpy as np
from scipy.special import stdtrit

from dynkde.data.chunks import Floats, Indices
from dynkde.data.inputs import count, warn
from dynkde.data.memory import classify
from dynkde.data.sample import Sample

_FEWEST_BLOCKS = 8  # Student's t then widens an interval by a sixth, and steeply with fewer
_MOST_BATCHES = 64  # more would narrow it by under 2%, and each costs a refit
_FEWEST_EPISODES = 32  # below which even the fewest blocks last under four correlation times
# A cut between blocks loses the covariance of about τ / 2 rows. Where that matters the series is
# short, and τ is measured several times too low; so simulation raised the ½ to this.
_LOSS_AT_CUT = 1.5
_REGIONS = 16  # of equal mass; rarer ones are seldom visited in any slow series's tails
_FEWEST_VISITS = 5  # with fewer, a share's error is about half of the share
_CHANCE_MEMORY = 3  # which a few dozen independent rows may seem to have
_MOST_WAVES = 64  # of the slowest; quicker ones show memory that the blocks already allow for
_CHANCE_SLOPE = 2  # standard errors; with fewer, a slow part in white noise gets too wide a band
_LASTING = 0.15  # a growth that a single timescale shows only a few times in a hundred


@dataclass(frozen=True, eq=False)
class Batches:
    """Nearly independent parts of a sample, with each one's share of the weight.

    `inflation` makes up for the variance that is lost where blocks were cut apart, and for a
    `lasting_memory`. The degrees of freedom are fewer than the `visits` to the rarest region.
    """

    sample: Sample
    rows: list[Indices]
    shares: Floats
    block_length: int
    inflation: float
    visits: float

    @classmethod
    def of(cls, sample: Sample, block_length: int | None, rng: np.random.Generator) -> "Batches":
        """Cut a sample into blocks of time. If there are many, pool them at random."""
        visits = math.inf
        if block_length is None:
            excess, visits = sample.memory.shares - 1, fewest_visits(sample)
            wanted = round(math.sqrt(sample.size / (excess + 1e-9)))
            wanted = min(max(wanted, _FEWEST_BLOCKS), _MOST_BATCHES)
            block_length = 1 if sample.is_sorted else math.ceil(len(sample) / wanted)
            blocks = sample.blocks_of(block_length)
            cuts = blocks[-1] - sample.blocks(sample.GROUP_SPACING)[-1]  # joins lose nothing
            inflation = 1 + _LOSS_AT_CUT * excess * cuts / len(sample)
            inflation *= min(cuts + 1, wanted) ** lasting_memory(sample)
        else:
            blocks, inflation = sample.blocks(count("block_length", block_length)), 1.0
        if blocks[-1] == 0:
            raise ValueError(
                f"an error bar needs at least two blocks, and {len(sample)} distinct "
                f"observation(s) with block_length={block_length} make only one"
            )
        labels = (rng.permutation(blocks[-1] + 1) % _MOST_BATCHES).astype(np.uint8)[blocks]
        rows = np.split(np.argsort(labels, kind="stable"), np.cumsum(np.bincount(labels))[:-1])
        shares = np.bincount(labels, sample.masses).astype(float)
        return cls(sample, rows, shares, int(block_length), inflation, visits)

    @property
    def freedom(self) -> float:
        """The degrees of freedom: one less than the number of batches, if they are equal."""
        return max(1 / float(self.shares @ self.shares) - 1, 1)

    @property
    def student_freedom(self) -> float:
        """Those of Student's t, which few visits lower."""
        return max(min(self.freedom, self.visits - 1), 1)

    def student(self, level: float) -> float:
        """The size that Student's t stays within with probability `level`."""
        return float(-stdtrit(self.student_freedom, (1 - level) / 2))

    def deviations(self, values: Floats) -> Floats:
        """Terms whose squares sum to the variance of the mean of `values`, a row for each batch."""
        scale = self.shares[:, None] * math.sqrt(self.inflation * (1 + 1 / self.freedom))
        return np.asarray(scale * (values - self.shares[None] @ values))


def episodes(sample: Sample) -> float:
    """How many independent observations would fix the shares of regions as well."""
    return sample.size / sample.memory.shares


def fewest_visits(sample: Sample) -> float:
    """In how many separate visits the least visited region got its rows.

    A well that was entered twice, and briefly, adds little to the memory, yet its share could be
    many times greater. If it got its rows in v visits, two of them share a batch with a chance
    that is 1 / v above the usual one.
    """
    if sample.memory.shares < _CHANCE_MEMORY:
        return math.inf
    probe, excess = sample.distinct.probe(2**14), 1e-9
    usual = np.sum((np.bincount(probe.batches) / len(probe)) ** 2)
    for column in probe.points.T:
        regions = np.searchsorted(np.quantile(column, np.arange(1, _REGIONS) / _REGIONS), column)
        table = np.zeros((_REGIONS, probe.batches.max() + 1))
        np.add.at(table, (regions, probe.batches), 1)
        rows = table.sum(axis=1)
        together = np.sum(table * (table - 1), axis=1) / (rows**2 + 1)
        excess = max(excess, together.max() - usual)
    return float(1 / excess)


def lasting_memory(sample: Sample) -> float:
    """A cautious value of g, from 0 to 1, if the memory grows like the g-th power of the time.

    The periodogram then rises like that power of the wavelength. Without a trend or long-range
    dependence it is flat, for waves much longer than the memory. We take the slope that the score
    of the local Whittle likelihood gives, less what chance could add.
    """
    waves = np.arange(1, min(int(episodes(sample) / 4), _MOST_WAVES) + 1)
    if sample.memory.shares < _CHANCE_MEMORY or len(waves) < _FEWEST_BLOCKS:
        return 0.0
    classes = [classify(column) for column in sample.distinct.probe(2**14).points.T]
    power = np.abs(np.fft.rfft(classes)[:, waves]) ** 2 + 1e-9
    lengths = np.log(waves).mean() - np.log(waves)
    slope = np.max(power @ lengths / power.mean(axis=1)) / (lengths @ lengths)
    return float(np.clip(slope - _CHANCE_SLOPE / np.linalg.norm(lengths), 0, 1))


def warn_if_short(sample: Sample) -> None:
    """Say so if the series is too short, for its memory, to show its own variability."""
    found, visits = episodes(sample), fewest_visits(sample)
    if found < (_FEWEST_EPISODES if sample.memory.shares > _CHANCE_MEMORY else _FEWEST_BLOCKS):
        fault = f"the series is worth only about {found:.0f} independent observation(s)"
    elif visits < _FEWEST_VISITS:
        fault = f"the series visits some region only about {visits:.0f} time(s)"
    elif lasting_memory(sample) > _LASTING:
        fault = "the series has a trend, or a memory that outlasts its blocks"
    else:
        return
    warn(f"{fault}, so its variability cannot be measured well; the error bars may be too narrow")
