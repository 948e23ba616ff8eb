"""What the sensor hears beside the burn: noise, valves and piston slap."""

import numpy as np
from scipy.ndimage import uniform_filter1d

from crankwise.codegen.fixed import Ints

BLENDED = 3  # real backgrounds in each new one
SMOOTHING_SHARE = 0.04  # of the samples, which is a few degrees
FLOOR_QUANTILE = 0.1  # of the power against angle, below which there is only noise
OTHER_IMPACTS_SHARE = 0.5  # of the new backgrounds have louder or quieter impacts
MOST_IMPACT_CHANGE = 2.5  # times either way, as valve lash and oil may make it


class Backgrounds:
    """Makes new backgrounds from the real ones, so that no model can learn those by heart."""

    def __init__(self, waves: np.ndarray, runs: Ints) -> None:
        """`waves` is in counts about zero, shaped (cycle, sample, channel)."""
        self._waves = waves.astype(np.float32)
        self._runs = runs
        self._by_run = np.argsort(runs, kind="stable")
        self._impact_shares = _impact_shares(self._waves)

    def like(self, hosts: Ints, rng: np.random.Generator) -> np.ndarray:
        """A new one for each of these cycles."""
        changes = MOST_IMPACT_CHANGE ** rng.uniform(-1, 1, len(hosts))
        changes[rng.random(len(hosts)) > OTHER_IMPACTS_SHARE] = 1
        powers = 1 + self._impact_shares * (changes[:, None, None] ** 2 - 1)
        return self._blended(hosts, rng) * np.sqrt(powers, dtype=np.float32)

    def _blended(self, hosts: Ints, rng: np.random.Generator) -> np.ndarray:
        """Each host with others of its run.

        The weights sum to 1 and so do their squares. That keeps both what is the same in every
        cycle and how much the rest scatters.
        """
        sorted_runs = self._runs[self._by_run]
        run_starts = np.searchsorted(sorted_runs, self._runs[hosts], side="left")
        run_lengths = np.searchsorted(sorted_runs, self._runs[hosts], side="right") - run_starts
        host_places = np.argsort(self._by_run)[hosts] - run_starts
        steps = rng.integers(1, np.maximum(run_lengths // 2, 2))
        turns = rng.random(len(hosts))

        blend = np.zeros_like(self._waves[hosts])
        for number in range(BLENDED):
            rows = self._by_run[run_starts + (host_places + number * steps) % run_lengths]
            weights = (1 + 2 * np.cos(2 * np.pi * (turns + number / BLENDED))) / BLENDED
            blend += weights[:, None, None].astype(np.float32) * self._waves[rows]
        return blend


def _impact_shares(waves: np.ndarray) -> np.ndarray:
    """For each sample and channel, the share of the mean power that lies above the noise."""
    centred = waves - waves.mean(axis=1, keepdims=True)
    width = 1 + int(SMOOTHING_SHARE * waves.shape[1])
    power = uniform_filter1d(np.mean(centred**2, axis=0), width, axis=0) + 1e-9
    floor = np.quantile(power, FLOOR_QUANTILE, axis=0)
    return np.maximum(1 - floor / power, 0)
