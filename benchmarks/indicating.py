"""The figures of `label` against synthetic pressure with known answers, and a real engine's."""

import numpy as np
import polars as pl

from benchmarks.common import ROOT, WORK, MissingData, markdown
from crankwise.codegen.errors import InputError
from crankwise.project import Project
from tests.pressures import ANGLES, CRANK_ENGINE, Cylinder, fair_cylinder, labelled, ringing

ENGINES = 200
NOISE_BAR = 0.02
# The ringing starts within this of the peak, with this share of the peak's pressure.
ONSET_DEG = (-6.0, 3.0)
RINGING_SHARE = 0.04


def _errors(cylinder: Cylinder, rng: np.random.Generator) -> list[float]:
    pressure = cylinder.pressure()
    finest = np.arange(-360, 360, 0.02)
    peak_deg = finest[cylinder.pressure(finest).argmax()]
    ring = ringing(
        cylinder,
        hertz=6500 * 86 / cylinder.bore_mm,
        amplitude_bar=RINGING_SHARE * pressure.max(),
        start_deg=peak_deg + rng.uniform(*ONSET_DEG),
        angles=ANGLES,
    )
    run = {"p": pressure + ring + rng.normal(0, NOISE_BAR, len(ANGLES))}
    table = labelled(cylinder.settings(check_pressure=False), {"run": run}).table
    cycle = table.fill_null(np.nan).row(0, named=True)

    work = pressure * np.gradient(cylinder.volume_cm3(ANGLES)) / cylinder.swept_cm3
    is_gross = np.abs(ANGLES) <= 180
    return [
        100 * (cycle["knock_bar"] / np.abs(ring).max() - 1),
        100 * (cycle["max_rise_bar_deg"] / np.gradient(pressure, ANGLES).max() - 1),
        cycle["peak_deg"] - peak_deg,
        cycle["imep_gross_bar"] - work[is_gross].sum(),
        cycle["pmep_bar"] - work[~is_gross].sum(),
    ]


def known_answers() -> str:
    rng = np.random.default_rng(2)
    errors = np.abs([_errors(fair_cylinder(rng), rng) for _ in range(ENGINES)])
    names = ["`knock_bar`, %", "Rise rate, %", "`peak_deg`, °", "Gross IMEP, bar", "PMEP, bar"]
    rows = [
        [title, *(f"{error:.2g}" for error in np.nanpercentile(errors, percentile, axis=0))]
        for title, percentile in (("Median", 50), ("95 % within", 95), ("Largest", 100))
    ]
    return markdown(["Error", *names], rows)


def _tdc_outcomes(error_deg: float) -> list[str]:
    rng = np.random.default_rng(3)
    stopped = 0
    covered = 0
    for _ in range(ENGINES):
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
    return [f"{error_deg:+g}°", str(stopped), str(covered), str(ENGINES - stopped - covered)]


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
