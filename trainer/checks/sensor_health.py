"""Checks for a flat, clipped, stuck or noisy sensor, from a few probes of each record."""

from typing import Any, NamedTuple

import numpy as np

from crankwise.codegen.fixed import INT32_MAX, Ints
from crankwise.codegen.ir import graph
from crankwise.codegen.ir.graph import SAMPLES
from crankwise.codegen.ir.status import Status
from crankwise.codegen.program import Quantity
from crankwise.codegen.stages.checks import MEASURES, PROBE_GRID, Rule, SensorHealth
from crankwise.codegen.stages.samples import Adc
from crankwise.trainer.checks.guard import Guard, Subject, limit_parameter

FEWEST_PROBES = 18
MOST_PROBES = 40
SAMPLES_A_PROBE = 40
FITTED_RECORDS = 1500
SHIFTS = 8  # parts of the cycle that count as the look of a sound sensor
SURELY_NOT_NOISE = 55  # white noise has a roughness of 111
WILD_SHARE = 0.001  # of the training cycles at either end, which may be the bench's own faults
ROUGHNESS_PORT = "roughness"  # where the acquisition measures it, on the samples in time


class Limit(NamedTuple):
    measure: str
    parameter: str
    meaning: str
    status: Status
    upper: bool = True


LIMITS = (
    Limit(
        "swing",
        "least_swing",
        "the least sum of steps from probe to probe, in counts",
        Status.FLAT_SIGNAL,
        upper=False,
    ),
    Limit(
        "railed",
        "most_railed",
        "the most probes at an end of the ADC's range",
        Status.CLIPPED_SIGNAL,
    ),
    Limit(
        "longest",
        "longest_still",
        "the most probes in a row that stand still at one level",
        Status.STUCK_SIGNAL,
    ),
    Limit("still", "most_still", "the most probes that stand still", Status.CLIPPED_SIGNAL),
    Limit(
        "roughness",
        "most_roughness",
        "the most roughness, in 64ths of the swing",
        Status.NOISY_SIGNAL,
    ),
)


def sensor_health(subject: Subject) -> Guard:
    adcs = tuple(stage for stage in subject.program.front if isinstance(stage, Adc))
    if not adcs:
        return Guard()
    key = ("sensor health", *(adc.model_dump_json() for adc in adcs))
    return subject.study.once(key, lambda: _fitted(subject, adcs))


def _fitted(subject: Subject, adcs: tuple[Adc, ...]) -> Guard:
    data = subject.study.data
    calibration = subject.program.calibration
    records = data.records.inputs(data.training_sample(FITTED_RECORDS))[SAMPLES]
    stages = [_probes(adc, records) for adc in adcs]
    limits_by_channel = []
    for stage in stages:
        measured = subject.study.features.output_of(stage.name, [stage.adc, stage], calibration)
        limits_by_channel.append(
            _limits(stage, measured[data.train], records, subject.signal.samples)
        )

    parameters = []
    rules = []
    for limit in LIMITS:
        sources = [(stage.name, MEASURES.index(limit.measure)) for stage in stages]
        values = [limits[limit.measure] for limits in limits_by_channel]
        if limit.measure == "roughness" and any(
            port.name == ROUGHNESS_PORT for port in subject.program.ports
        ):
            measured = subject.study.features.output_of(ROUGHNESS_PORT, [], calibration)
            sources = [(ROUGHNESS_PORT, 0)]
            values = [_most_roughness(np.quantile(measured[data.train], 1 - WILD_SHARE))]
        meaning = Quantity(name=limit.meaning)
        parameters.append(limit_parameter(limit.parameter, values, 0, INT32_MAX, meaning))
        rules += [
            Rule(
                name=limit.meaning,
                source=source,
                index=index,
                limits=limit.parameter,
                limit_index=channel,
                upper=limit.upper,
                status=limit.status,
            )
            for channel, (source, index) in enumerate(sources)
        ]
    return Guard(list(stages), parameters, rules)


def _probes(adc: Adc, records: Any) -> SensorHealth:
    """Half are spread evenly. The others go where the signal is loudest, which is where it clips."""
    samples = adc.reference(records[:: 1 + len(records) // 200].astype(np.int64))
    count = min(max(samples.shape[1] // SAMPLES_A_PROBE, FEWEST_PROBES), MOST_PROBES)
    span = samples.shape[1] - 2
    power = ((samples - samples.mean(axis=1, keepdims=True)) ** 2).mean(axis=0)[:span] + 1e-9
    density = (power / power.sum() + 1 / span) / 2
    places = np.searchsorted(density.cumsum(), (np.arange(count) + 0.5) / count)
    places = np.unique(np.minimum(places, span - 1) // PROBE_GRID * PROBE_GRID)
    inputs = (adc.name, *adc.inputs[1:])
    return SensorHealth(name=f"health_{adc.channel}", inputs=inputs, places=places, adc=adc)


def _limits(stage: SensorHealth, trained: Ints, records: Any, samples: int) -> dict[str, float]:
    seen = [trained]
    # A misfire is as quiet as the rest of the cycle, so every part of that counts as sound too.
    if 2 * (stage.adc.stop - stage.adc.start) < samples:
        for shift in range(1, SHIFTS):
            rolled = np.roll(records, shift * (samples // SHIFTS) * stage.adc.channels, axis=1)
            for batch in graph.batches({SAMPLES: rolled}):
                seen.append(stage.reference(stage.adc.reference(batch[SAMPLES].astype(np.int64))))
    quantiles = np.quantile(np.vstack(seen), [WILD_SHARE, 1 - WILD_SHARE], axis=0)
    low, high = (dict(zip(MEASURES, row, strict=True)) for row in quantiles)
    return {
        "swing": max(low["swing"] / 2, min(low["swing"], 1)),
        "railed": max(2 * high["railed"], len(stage.places) / 40),
        "longest": 1.5 * high["longest"] + 1,
        "still": 1.5 * high["still"] + 2,
        "roughness": _most_roughness(high["roughness"]),
    }


def _most_roughness(highest_seen: float) -> float:
    return max(1.15 * highest_seen, SURELY_NOT_NOISE)
