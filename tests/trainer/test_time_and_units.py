"""Time and units are stated, settled by the user, or an error."""

import numpy as np
import pytest

from crankwise.trainer import units
from crankwise.trainer.readers import ReadOptions, channel
from crankwise.trainer.sources import sources_of_arrays

SECONDS = np.arange(400) / 50_000


def opened(run, **options):
    (source,) = sources_of_arrays({"run": run})
    return source.open(ReadOptions(**options))


def clock(heading, stamps, stated_hz=None, **options):
    recording = opened({heading: stamps, "acc": np.ones(len(stamps))}, **options)
    return recording.clock(recording.channel("acc", "signal"), stated_hz=stated_hz)


@pytest.mark.parametrize(
    ("heading", "per_second"),
    [
        ("time", 1),
        ("Time [s]", 1),
        ("Time (sec)", 1),
        ("Time [msec]", 1e3),
        ("Zeit [MS]", 1e3),
        ("time_ms", 1e3),
        ("t / ms", 1e3),
        ("Time in ms", 1e3),
        ("timeMs", 1e3),
        ("Elapsed time (milliseconds)", 1e3),
        ("t [\N{MICRO SIGN}s]", 1e6),
        ("t [\N{GREEK SMALL LETTER MU}s]", 1e6),
        ("timestamp_us", 1e6),
        ("Time [ns]", 1e9),
        ("Time [min]", 1 / 60),
    ],
)
def test_every_spelling_of_time_gives_the_rate(heading, per_second):
    assert clock(heading, SECONDS * per_second).rate_hz == 50_000


@pytest.mark.parametrize(
    ("heading", "stamps", "time_unit"),
    [
        ("Time [ticks]", SECONDS * 1e6, "us"),
        ("time", SECONDS * 1e3, "ms"),
        ("time", SECONDS * 1e6, "us"),
        ("time [s]", SECONDS * 1e9, "ns"),
        ("timestamp", 1_767_225_600 * 10**9 + np.arange(400) * 20_000, "ns"),
    ],
    ids=["unknown", "bare ms", "bare us", "wrongly stated", "since 1970"],
)
def test_a_doubtful_time_is_an_error_that_time_unit_settles(heading, stamps, time_unit):
    with pytest.raises(ValueError, match=r"\[data\] time_unit"):
        clock(heading, stamps)
    assert clock(heading, stamps, time_unit=time_unit).rate_hz == 50_000


def test_time_unit_does_not_overrule_a_file_silently():
    with pytest.raises(ValueError, match="is in s, and time_unit is 'ms'"):
        clock("time [s]", SECONDS, time_unit="ms")


def test_a_stated_rate_vouches_for_slow_time_with_no_unit():
    assert clock("time", np.arange(400) / 100, stated_hz=100).rate_hz == 100


def test_a_temperature_is_no_time():
    assert clock("T [°C]", 80 + SECONDS) is None


def test_rounded_stamps_are_an_even_raster():
    stamps = np.round(np.arange(51_201) / 51_200, 4)
    assert clock("time", stamps).is_even
    assert clock("time", stamps).rate_hz == 51_200


@pytest.mark.parametrize("seconds", [0.13, 1.03, 1.133])
@pytest.mark.parametrize("digits", [3, 4, 5])
def test_stamps_that_a_spreadsheet_cut_to_a_few_digits_give_the_rate(digits, seconds):
    exact = np.arange(round(seconds * 50_000)) / 50_000
    stamps = np.char.mod(f"%.{digits - 1}E", exact).astype(float)
    assert clock("time", stamps).is_even
    assert clock("time", stamps).rate_hz == pytest.approx(50_000, rel=3e-4)


def test_samples_that_are_lost_among_rounded_stamps_show():
    stamps = np.round(np.delete(np.arange(50_000), range(30_000, 30_200)) / 50_000, 3)
    assert not clock("time", stamps).is_even


@pytest.mark.parametrize("piece", [7, 10**6])
def test_a_gap_is_found_in_any_piece(piece, monkeypatch):
    monkeypatch.setattr(channel, "PIECE_VALUES", piece)
    gapped = clock("time", np.delete(SECONDS, [210, 211]))
    assert (gapped.gap_at, gapped.is_even, gapped.rate_hz) == (210, False, 50_000)


def test_time_that_runs_backwards_is_an_error():
    with pytest.raises(ValueError, match="jumps back at sample 401"):
        clock("time", np.tile(SECONDS, 2))


@pytest.mark.parametrize(
    "stamps",
    [np.cumsum(np.linspace(0.02, 0.011, 700)), 5 + np.cumsum(([1e-3] * 57 + [3e-3]) * 12)],
    ids=["with the crank", "a row for each edge"],
)
def test_an_uneven_raster_keeps_its_stamps(stamps):
    uneven = clock("time [s]", stamps)
    assert uneven.rate_hz is None
    assert np.array_equal(uneven.times(100, 200), stamps[100:200])
    assert uneven.span(stamps[10] + 1e-6, stamps[20] - 1e-6) == (10, 21)


@pytest.mark.parametrize(
    ("heading", "quantity", "factor"),
    [
        ("p", units.PRESSURE, 1),
        ("p (cyl 2)", units.PRESSURE, 1),
        ("p [bar abs]", units.PRESSURE, 1),
        ("p [KPA]", units.PRESSURE, 0.01),
        ("p_MPa", units.PRESSURE, 10),
        ("p [N/m²]", units.PRESSURE, 1e-5),
        ("p (psia)", units.PRESSURE, 0.0689476),
        ("n [min⁻¹]", units.SPEED, 1),
        ("n [U/min]", units.SPEED, 1),
        ("n [Hz]", units.SPEED, 60),
        ("omega [rad/s]", units.SPEED, 9.549297),
        ("angle [°CA aTDC]", units.ANGLE, 1),
        ("angle [rad]", units.ANGLE, 57.29578),
    ],
)
def test_units_scale_to_bar_rpm_and_degrees(heading, quantity, factor):
    recording = opened({heading: np.ones(4)})
    assert recording.factor(recording.channels[0], quantity) == pytest.approx(factor)


def test_an_unknown_unit_of_pressure_names_the_key():
    recording = opened({"p [pC]": np.ones(4)})
    with pytest.raises(ValueError, match=r"'pC'.*bar_per_unit"):
        recording.factor(recording.channels[0], units.PRESSURE)


@pytest.mark.parametrize(
    ("first", "second", "same"),
    [
        ("m/s²", "M/S^2", True),
        ("m/s²", "m s-2", True),
        ("Volts", "V", True),
        ("counts", "Counts", True),
        ("g", "", True),
        ("g", "m/s²", False),
        ("V", "mV", False),
        ("m/s", "m/s²", False),
        ("counts", "V", False),
    ],
)
def test_spellings_of_one_unit_compare_equal(first, second, same):
    assert units.same_unit(first, second) is same
