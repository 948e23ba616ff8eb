"""What a trained model assumes of the engine and the ECU, in words for the firmware's guide."""

import numpy as np
from scipy.signal import periodogram

from crankwise.codegen.fixed import Floats, Ints
from crankwise.codegen.ir.graph import RPM, SAMPLES
from crankwise.trainer.campaign.limit_coverage import knock_limit_bar
from crankwise.trainer.checks.faults import WIDEST_GAIN
from crankwise.trainer.checks.gain import changed_verdicts, some_of_each_class
from crankwise.trainer.targets.scales import scale_of
from crankwise.trainer.trained import Trained

TRIED_GAINS = (0.5, 0.7, 1.4, 2.0)
BAND_SHARES = (0.02, 0.98)  # of the signal's power lie below the band's two ends

HEAVY_KNOCK = (
    "Knock that is far heavier than in training may get no decision: it clips the ADC, or looks "
    "unfamiliar. So never advance the burn on a cycle with no decision. Where the signal is "
    "clipped, unfamiliar or implausible in single cycles, do not merely hold: act as on knock."
)


def assumptions_of(trained: Trained) -> list[str]:
    """They come from the training cycles alone, since they become part of the firmware."""
    paragraphs = [_trained_ranges(trained)]
    if trained.study.data.signal.channels:
        inputs = trained.study.data.records.inputs(some_of_each_class(trained.study.data))
        paragraphs.append(_analogue_path(trained, inputs))
        if trained.tolerated_gain < WIDEST_GAIN:
            paragraphs.append(_need_for_calibration(trained.tolerated_gain))
        elif trained.program.classes and not trained.program.estimates:
            paragraphs.append(_cost_of_gain(trained, inputs))
        if knock_limit_bar(trained.study.plans) is not None and trained.program.checks:
            paragraphs.append(HEAVY_KNOCK)
    return [paragraph for paragraph in paragraphs if paragraph]


def _trained_ranges(trained: Trained) -> str:
    sentences = []
    rpm = trained.examples.real.rpm
    if rpm.all():
        sentences.append(f"Training ran from {rpm.min()} to {rpm.max()} rpm.")
    columns = {each.column.name: each.column for each in trained.study.data.quantities}
    for estimate in trained.program.estimates:
        low, high = trained.task.trained_range(estimate.name)
        scale = scale_of(columns[estimate.name])
        low = float(scale.restored(scale.learnt(np.array(low))))  # a log scale has nothing below 0
        recorded = trained.examples.real.quantities[estimate.name]
        unit = f" {estimate.value.meaning.unit}".rstrip()
        assert estimate.bound
        sentences.append(
            f"The trained range of {estimate.name} is {low:.3g} to {high:.3g}{unit}, and "
            f"the recordings held {np.nanmin(recorded):.3g} to {np.nanmax(recorded):.3g}. Past "
            f"the range, the estimate stays at that end, and {estimate.bound.field} says so."
        )
    return " ".join(sentences)


def _analogue_path(trained: Trained, inputs: dict[str, Ints]) -> str:
    paragraph = "The model has learnt the bench's sensor, its mounting and its analogue filter."
    signal = trained.study.data.signal
    rates_hz = inputs[RPM][:, 0] * 6 * signal.samples / signal.cycle_deg
    if signal.sample_rate_hz:
        rates_hz = np.full(len(rates_hz), signal.sample_rate_hz)
    if not rates_hz.all():
        return f"{paragraph} The ECU's must be the same."
    span = trained.task.features.span(signal.samples)
    waves = inputs[SAMPLES].reshape(len(rates_hz), signal.samples, -1)[:, span.start : span.stop]
    low_hz, high_hz = _band_hz(waves, rates_hz)
    return (
        f"{paragraph} The signal that it uses lies between about {low_hz:.0f} and {high_hz:.0f} "
        "Hz. In that band the ECU's input must match the bench's in gain and in phase, so keep any "
        "further high-pass ten times below it, and any low-pass well above."
    )


def _band_hz(waves: Ints, rates_hz: Floats) -> Floats:
    """Every record counts alike, however loud it is."""
    frequencies, power = periodogram(waves.astype(np.float64), window="hann", axis=1)
    shares = power.sum(axis=2)[:, 1:]
    shares /= np.maximum(shares.sum(axis=1, keepdims=True), 1e-300)
    hertz = rates_hz[:, None] * frequencies[1:]
    ends = np.quantile(hertz.ravel(), BAND_SHARES, weights=shares.ravel(), method="inverted_cdf")
    return np.array([float(f"{end:.2g}") for end in ends])


def _need_for_calibration(gain: float) -> str:
    return (
        f"Calibrate each sensor's gain, to between {1 / gain:.2f} and {gain:g} times the bench's. "
        "Past that, its answers move by more than their usual error, and the status can still be "
        "OK."
    )


def _cost_of_gain(trained: Trained, inputs: dict[str, Ints]) -> str:
    """A classifier may lean on loudness, and the checks cannot see a small change in that."""
    shares = changed_verdicts(trained.program, trained.study.data.signal, inputs, TRIED_GAINS)
    costs = [f"{share:.0%} at {gain:g}" for share, gain in zip(shares, TRIED_GAINS, strict=True)]
    return (
        "Calibrate the gain. Where it is off and the checks do not notice, this share of the "
        f"verdicts changes, on as many training records of each class: {', '.join(costs)} times "
        "the bench's gain."
    )
