"""Fits the limits of a sensor's scan to the training records, so that a few bad ones move none."""

import numpy as np

from crankwise.codegen.fixed import Ints
from crankwise.codegen.stages.scan import FASTEST_RING_DOWN, MEASURES, USUAL_RING_DOWN, SignalScan

# A training cycle sets no limit if it lies this far past the 10th or 90th percentile of its class.
TOO_QUIET = 1 / 16
TOO_HIGH = {"railed": 4, "spike": 8, "roughness": 2}
# A limit lies this far past the training cycles. Each leaves room for 0.7 times the gain, which
# halves an energy, and the rest is for the scatter of a few squares.
LOW_QUANTILE = 0.01
LOWER_MARGINS = {"swing": 1 / 5, "quiet_stretch": 1 / 3, "quiet_moment": 1 / 6}
ROUNDING = 0.5  # a lower limit of 1 refuses an exact dropout; below 0.5, noise can be as still
UPPER_MARGINS = {"railed": 2, "spike": 2, "roughness": 1.5}
# No upper limit is tighter than these, however smooth the training cycles are.
HARMLESS_SPIKE = 64  # an edge of four times the RMS step; knock stays below it
SURELY_NOT_NOISE = 96  # half the roughness of white noise
HARMLESS_RAILED_SHARE = 1 / 40
FALSE_SPIKE_SHARE = 0.0005  # of the training records; fewer are not worth a duller check


def scan_limits(scan: SignalScan, groups: list[Ints]) -> dict[str, float]:
    """A limit for each measure that lets every group of records pass, but for its wild ones.

    Each group has a row of the scan's measures for each of its records.
    """
    harmless = {
        "railed": np.floor(HARMLESS_RAILED_SHARE * scan.rail_tests),
        "spike": HARMLESS_SPIKE >> (scan.ring_down - USUAL_RING_DOWN),
        "roughness": SURELY_NOT_NOISE,
    }
    tame_groups = [_without_wild_records(group, harmless) for group in groups]
    limits = {}
    for measure, margin in LOWER_MARGINS.items():
        lowest = min(np.quantile(group[measure], LOW_QUANTILE) for group in tame_groups)
        limits[measure] = np.floor(margin * lowest + ROUNDING)
    for measure, margin in UPPER_MARGINS.items():
        highest = max(group[measure].max() for group in tame_groups)
        limits[measure] = max(margin * highest, harmless[measure])
    return limits


def _without_wild_records(group: Ints, harmless: dict[str, float]) -> dict[str, Ints]:
    """Each measure, for the records that lie near the bulk of the group in all of them."""
    columns = dict(zip(MEASURES, group.T, strict=True))
    is_tame = np.ones(len(group), dtype=bool)
    for measure in LOWER_MARGINS:
        low = np.quantile(columns[measure], 0.1)
        is_tame &= columns[measure] >= np.floor(TOO_QUIET * low)
    for measure, factor in TOO_HIGH.items():
        high = np.quantile(columns[measure], 0.9)
        widens_nothing = harmless[measure] / UPPER_MARGINS[measure]
        is_tame &= columns[measure] <= max(factor * high, widens_nothing)
    return {measure: values[is_tame] for measure, values in columns.items()}


def fitted_ring_down(scan: SignalScan, batches: list[Ints]) -> int:
    """The slowest ring-down at which the engine's own impacts do not count as spikes.

    A wideband sensor hears a valve in high resonances, which die quickly. A true spike leaves
    nothing behind and is refused at any ring-down, so spikes in training hardly sway the choice.
    """
    refused_shares = {}
    for ring_down in range(USUAL_RING_DOWN, FASTEST_RING_DOWN + 1):
        tried = scan.model_copy(update={"ring_down": ring_down})
        measures = np.vstack([tried.reference(samples) for samples in batches])
        limit = scan_limits(tried, [measures])["spike"]
        refused_shares[ring_down] = np.mean(measures[:, MEASURES.index("spike")] > limit)
    tolerated = min(refused_shares.values()) + FALSE_SPIKE_SHARE
    return min(ring_down for ring_down, share in refused_shares.items() if share <= tolerated)
