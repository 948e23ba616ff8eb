"""The figures of `label` against synthetic pressure with known answers, and a real engine's."""

from functools import partial
from typing import NamedTuple

import numpy as np
import polars as pl

from benchmarks.common import ROOT, WORK, MissingData, markdown
from crankwise.codegen.errors import InputError
from crankwise.project import Project
from tests.pressures import (
    ANGLES,
    CRANK_ENGINE,
    Cylinder,
    fair_cylinder,
    fair_diesel,
    labelled,
    ringing,
)

TDC_ENGINES = 200
# The method was developed on engines of other seeds.
KNOWN_ANSWERS_SEED = 5
KNOWN_ANSWERS_ENGINES = 1000
NOISE_BAR = 0.02
# The ringing starts within this of the peak, with this share of the peak's pressure.
ONSET_DEG = (-6.0, 3.0)
RINGING_SHARE = 0.04
# The true peak and the ringing's true crest lie between the samples.
FINEST_ANGLES = np.arange(-360, 360, 0.02)


class Figures(NamedTuple):
    """Of one cycle, by their names in `labels.csv`."""

    knock_bar: float
    max_rise_bar_deg: float
    peak_deg: float
    imep_gross_bar: float
    pmep_bar: float


AIMS = {
    "`knock_bar`, %": 10,
    "Rise rate, %": 10,
    "`peak_deg`, °": 0.3,
    "Gross IMEP, bar": 0.02,
    "PMEP, bar": 0.02,
}


def _knocking_cycle(cylinder: Cylinder, rng: np.random.Generator) -> tuple[np.ndarray, Figures]:
    """Its pressure as recorded, and its true figures."""
    pressure = cylinder.pressure()
    peak_deg = FINEST_ANGLES[cylinder.pressure(FINEST_ANGLES).argmax()]
    ringing_at = partial(
        ringing,
        cylinder,
        hertz=6500 * 86 / cylinder.bore_mm,
        amplitude_bar=RINGING_SHARE * pressure.max(),
        start_deg=peak_deg + rng.uniform(*ONSET_DEG),
    )
    recorded = pressure + ringing_at(angles=ANGLES) + rng.normal(0, NOISE_BAR, len(ANGLES))

    work = pressure * np.gradient(cylinder.volume_cm3(ANGLES)) / cylinder.swept_cm3
    is_gross = np.abs(ANGLES) <= 180
    truth = Figures(
        knock_bar=np.abs(ringing_at(angles=FINEST_ANGLES)).max(),
        max_rise_bar_deg=np.gradient(pressure, ANGLES).max(),
        peak_deg=peak_deg,
        imep_gross_bar=work[is_gross].sum(),
        pmep_bar=work[~is_gross].sum(),
    )
    return recorded, truth


def _errors(cylinder: Cylinder, rng: np.random.Generator) -> list[float]:
    """In the order and the units of AIMS."""
    recorded, truth = _knocking_cycle(cylinder, rng)
    table = labelled(cylinder.settings(check_pressure=False), {"run": {"p": recorded}}).table
    label = Figures(*table.select(Figures._fields).row(0))

    knock_percent = 100 * (label.knock_bar / truth.knock_bar - 1)
    rise_percent = 100 * (label.max_rise_bar_deg / truth.max_rise_bar_deg - 1)
    peak_deg = label.peak_deg - truth.peak_deg
    gross_bar = label.imep_gross_bar - truth.imep_gross_bar
    pumping_bar = label.pmep_bar - truth.pmep_bar
    return [knock_percent, rise_percent, peak_deg, gross_bar, pumping_bar]


def known_answers() -> str:
    aims = list(AIMS.values())
    rows = [["Any", "Aim", *aims]]
    for burn, random_engine in (("Single", fair_cylinder), ("Diesel", fair_diesel)):
        rng = np.random.default_rng(KNOWN_ANSWERS_SEED)
        errors = np.abs([_errors(random_engine(rng), rng) for _ in range(KNOWN_ANSWERS_ENGINES)])
        for title, percentile in (("Median", 50), ("99 % within", 99), ("Largest", 100)):
            sizes = np.percentile(errors, percentile, axis=0)
            rows.append([burn, title, *(f"{size:.2g}" for size in sizes)])
        rows.append([burn, "Engines past the aim", *np.sum(errors > aims, axis=0)])
    return markdown(["Burn", "Error", *AIMS], rows)


def _tdc_outcomes(error_deg: float) -> list[str]:
    rng = np.random.default_rng(3)
    stopped = 0
    covered = 0
    for _ in range(TDC_ENGINES):
        cylinder = fair_cylinder(rng)
        stated_ratio = cylinder.compression_ratio * rng.uniform(0.95, 1.05)
        run = cylinder.recording(10, NOISE_BAR, error_deg, drift_bar=rng.uniform(-0.3, 0.3))
        settings = cylinder.settings(engine={"compression_ratio": stated_ratio})
        try:
            tdc = labelled(settings, {"run": run}).setup.tdc
        except InputError:
            stopped += 1
        else:
            covered += abs(tdc.error_deg - error_deg) <= tdc.uncertainty_deg
    return [f"{error_deg:+g}°", str(stopped), str(covered), str(TDC_ENGINES - stopped - covered)]


def tdc_checks() -> str:
    headings = ["True error", "Stopped", "Within the stated uncertainty", "Outside it"]
    return markdown(headings, map(_tdc_outcomes, (-15, -10, -4, 0, 4, 10, 15)))


def crank_engine_labels() -> str:
    data = ROOT.parent / "shared/data/crank-engine"
    if not data.exists():
        raise MissingData(data)
    folder = WORK / "crank-engine-labels"
    folder.mkdir(parents=True, exist_ok=True)
    (folder / "crankwise.toml").write_text(CRANK_ENGINE.format(folder=data.as_posix()))
    result = Project.open(folder).labelling(jobs=1)
    table = pl.read_csv(result.labels, infer_schema_length=None)
    return (
        f"Real: the generator engine's {len(result.files)} runs hold {table.height} cycles, "
        f"{result.classes['misfire']} of them without a burn. Their means are "
        f"{table['imep_bar'].mean():.2f} bar of net IMEP, {table['peak_bar'].mean():.2f} bar of "
        f"peak pressure and a CA50 of {table['ca50'].mean():.1f}°. "
        f"{table['unfinished_burn'].sum()} slow burns are marked as unfinished. "
        f"The pressure puts TDC {result.tdc}."
    )


FIGURES = [known_answers, tdc_checks, crank_engine_labels]
