"""Gives a program its calibration, and the checks that keep a broken sensor from getting a verdict."""

from typing import Any

import numpy as np

from crankwise.codegen.acquisition.timed import ROUGHNESS, timed_of
from crankwise.codegen.ecu_settings import with_ecu_settings
from crankwise.codegen.errors import InputError
from crankwise.codegen.fixed import INT16_MAX, INT32_MAX, INT32_MIN, Ints
from crankwise.codegen.ir import graph
from crankwise.codegen.ir.graph import FEATURES, RPM, SAMPLES
from crankwise.codegen.ir.status import Status
from crankwise.codegen.program import Parameter, Program, Quantity
from crankwise.codegen.stages.checks import MEASURES, PROBE_GRID, LimitCheck, Rule, SensorHealth
from crankwise.codegen.stages.samples import UNIT_GAIN, Adc
from crankwise.trainer.config import Config, SettingError
from crankwise.trainer.dataset import SPEED_MARGIN
from crankwise.trainer.study import Study

FEWEST_PROBES, MOST_PROBES, SAMPLES_A_PROBE = 18, 40, 40
FEATURE_MARGIN = 2  # times the width of what training saw
FITTED_RECORDS, SHIFTS = 1500, 8
SURELY_NOT_NOISE = 55  # white noise has a roughness of 111
ENDS = ("lowest", "highest")
# For each measure: the calibration's name, what it means, and the status when it is passed.
LIMITS = {
    "swing": (
        "least_swing",
        "the least sum of steps from probe to probe, in counts",
        Status.FLAT_SIGNAL,
    ),
    "railed": (
        "most_railed",
        "the most probes at an end of the ADC's range",
        Status.CLIPPED_SIGNAL,
    ),
    "longest": (
        "longest_still",
        "the most probes in a row that stand still at one level",
        Status.STUCK_SIGNAL,
    ),
    "still": ("most_still", "the most probes that stand still", Status.CLIPPED_SIGNAL),
    "roughness": (
        "most_roughness",
        "the most roughness, in 64ths of the swing",
        Status.NOISY_SIGNAL,
    ),
}


def _parameter(
    name: str, values: Any, low: int, high: int, meaning: str, unit: str = "", **more: Any
) -> Parameter:
    quantity = Quantity(name=meaning, unit=unit, scale=more.pop("scale", 1.0))
    own = tuple(np.clip(values, low, high).astype(np.int64).tolist())
    return Parameter(name=name, values=own, low=low, high=high, meaning=quantity, **more)


def _watch(adc: Adc, records: Any) -> SensorHealth:
    """Half of the probes are spread evenly. The others go where the signal is loudest, which is where it clips."""
    samples = adc.reference(records[:: 1 + len(records) // 200].astype(np.int64))
    count, span = (
        min(max(samples.shape[1] // SAMPLES_A_PROBE, FEWEST_PROBES), MOST_PROBES),
        samples.shape[1] - 2,
    )
    power = ((samples - samples.mean(axis=1, keepdims=True)) ** 2).mean(axis=0)[:span] + 1e-9
    places = np.searchsorted(
        (power / power.sum() + 1 / span).cumsum() / 2, (np.arange(count) + 0.5) / count
    )
    places = np.unique(np.minimum(places, span - 1) // PROBE_GRID * PROBE_GRID)
    return SensorHealth(
        name=f"watch_{adc.channel}", inputs=(adc.name, *adc.inputs[1:]), places=places, adc=adc
    )


def _measured(watch: SensorHealth, samples: Any) -> Ints:
    batches = graph.batches({SAMPLES: samples})
    return np.vstack(
        [watch.reference(watch.adc.reference(batch[SAMPLES].astype(np.int64))) for batch in batches]
    )


def _limits(watch: SensorHealth, trained: Ints, records: Any, samples: int) -> dict[str, float]:
    """A misfire is as quiet as the rest of the cycle, so every part of it counts as the look of a sound sensor."""
    shifts = range(1, SHIFTS if 2 * (watch.adc.stop - watch.adc.start) < samples else 1)
    some, step = (
        records[:: 1 + len(records) // FITTED_RECORDS],
        samples // SHIFTS * watch.adc.channels,
    )
    seen = np.vstack(
        [trained, *(_measured(watch, np.roll(some, shift * step, axis=1)) for shift in shifts)]
    )
    # Not the very extremes, which may be a fault of the bench's own sensor.
    low, high = (
        dict(zip(MEASURES, np.quantile(seen, share, axis=0), strict=True))
        for share in (0.001, 0.999)
    )
    return {
        "swing": max(low["swing"] / 2, min(low["swing"], 1)),
        "railed": max(2 * high["railed"], len(watch.places) / 40),
        "longest": 1.5 * high["longest"] + 1,
        "still": 1.5 * high["still"] + 2,
        "roughness": max(1.15 * high["roughness"], SURELY_NOT_NOISE),
    }


def _checks(
    study: Study, program: Program, features: Ints
) -> tuple[list[Any], list[Parameter], dict[str, Ints]]:
    """The stages, their calibration, and their inputs for every cycle."""
    assert program.signal
    records = study.kept_records(train := study.data.train)[1][SAMPLES]
    watches = [_watch(stage, records) for stage in program.front if isinstance(stage, Adc)]
    found = {
        w.name: study.for_every_record(w.model_dump_json(), lambda i, w=w: _measured(w, i[SAMPLES]))
        for w in watches
    }
    limits = [
        _limits(watch, found[watch.name][train], records, program.signal.samples)
        for watch in watches
    ]
    parameters, rules = [], []
    for measure, (name, meaning, status) in LIMITS.items():
        if measure == "roughness" and timed_of(program.signal):
            found[ROUGHNESS], most = (
                study.roughness,
                1.15 * np.quantile(study.roughness[train], 0.999),
            )
            parameters.append(
                _parameter(name, [max(most, SURELY_NOT_NOISE)], 0, INT32_MAX, meaning)
            )
            rules.append((ROUGHNESS, 0, name, 0, 1, True, status))
            continue
        parameters.append(_parameter(name, [own[measure] for own in limits], 0, INT32_MAX, meaning))
        upper = measure != "swing"
        rules += [
            (w.name, MEASURES.index(measure), name, n, 1, upper, status)
            for n, w in enumerate(watches)
        ]
    if timed_of(program.signal) or any(RPM in stage.inputs for stage in program.front):
        found[RPM] = study.rpm
        speeds = [
            found[RPM][train].min() / SPEED_MARGIN,
            found[RPM][train].max() * SPEED_MARGIN + 1,
        ]
        parameters.append(
            _parameter(
                "rpm_limits", speeds, 0, 2**16, "the lowest and highest speed", "rpm", rising=True
            )
        )
        rules += [
            (RPM, 0, "rpm_limits", end, 1, bool(end), Status.SPEED_OUT_OF_RANGE) for end in (0, 1)
        ]
    if program.signal.summarised:
        front = program.signal.graph(program.parameters)
        for stage in program.front:
            front.add(stage)
        margin, possible = FEATURE_MARGIN * np.ptp(features, axis=0) + 1, front.bounds(FEATURES)
        for upper, values in (
            (False, features.min(axis=0) - margin),
            (True, features.max(axis=0) + margin),
        ):
            # A limit that no signal can pass would only cost time.
            own, end = (
                np.flatnonzero(values < possible.high if upper else values > possible.low),
                ENDS[upper],
            )
            if len(own):
                name, meaning, numbers = (
                    f"{end}_features",
                    f"the {end} plausible",
                    tuple(own.tolist()),
                )
                parameters.append(
                    _parameter(name, values[own], INT32_MIN, INT32_MAX, meaning, features=numbers)
                )
                for run in np.split(np.arange(len(own)), np.flatnonzero(np.diff(own) > 1) + 1):
                    rules.append(
                        (
                            FEATURES,
                            own[run[0]],
                            name,
                            run[0],
                            len(run),
                            upper,
                            Status.IMPLAUSIBLE_FEATURES,
                        )
                    )
    named = [
        Rule(
            name=limits.replace("_", " "),
            source=source,
            index=index,
            limits=limits,
            limit_index=limit_index,
            count=count,
            upper=upper,
            status=status,
        )
        for source, index, limits, limit_index, count, upper, status in rules
    ]
    return [*watches, LimitCheck.of("plausibility", named)], parameters, found


def guarded(
    study: Study, config: Config, program: Program, features: Ints, of_all: Ints
) -> tuple[Program, Ints]:
    """Also each cycle's status. `features` are the ones that the model was fitted on, and `of_all` every cycle's."""
    signal, settings = program.signal, config.firmware
    assert signal
    each = np.ones(len(signal.channels))
    parameters = [
        _parameter(
            "gain",
            UNIT_GAIN * each,
            -INT16_MAX,
            INT16_MAX,
            "the bench's gain over the ECU's",
            scale=1 / UNIT_GAIN,
        ),
        _parameter(
            "offset",
            signal.counts_at_zero * each,
            *signal.limits,
            "the ECU's reading of no signal",
            "counts",
        ),
    ]
    trimmed = {"inputs": (SAMPLES, "gain", "offset"), "zero": signal.counts_at_zero - signal.middle}
    front = tuple(
        stage.model_copy(update=trimmed) if isinstance(stage, Adc) else stage
        for stage in program.front
    )
    program = program.model_copy(
        update={
            "front": front,
            "parameters": (*program.parameters, *parameters),
        }
    )
    checks, limits, values = _checks(study, program, features) if settings.checks else ([], [], {})
    program = program.changed(checks=tuple(checks), parameters=(*program.parameters, *limits))
    try:
        program = with_ecu_settings(
            program, can_id=settings.can_id, debounce=settings.debounce, healthy=settings.healthy
        )
    except InputError as error:
        raise SettingError(str(error)) from None
    status = study.status
    for stage in checks[-1:]:
        own = graph.evaluate(
            [stage], values | {FEATURES: of_all}, [stage.name], program.calibration
        )[stage.name]
        status = np.where(status, status, own)
    return program, status
