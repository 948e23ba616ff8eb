"""`calibrate`: gain, polarity and angle for another sensor or ECU, into calibration.json."""

import math
from dataclasses import replace

from crankwise.codegen.errors import InputError
from crankwise.codegen.files import write_files
from crankwise.project.calibration_file import calibration_text
from crankwise.project.campaign import Campaign
from crankwise.project.new_runs import read_new_run
from crankwise.project.outputs import Outputs
from crankwise.project.results import Calibration
from crankwise.project.staleness import current_program
from crankwise.trainer.acquisition import Records
from crankwise.trainer.calibration import fit_trim
from crankwise.trainer.labelling.notes import notes_on
from crankwise.trainer.sources import Source

MOST_RUNS = 24  # they are all in memory, and more would not make the fit better
FEW_RUNS = 5  # a valve's angle scatters by about half a degree from run to run
SOUND_DECIDED = 0.95  # of the cycles; a sound signal gives more


def calibrate(campaign: Campaign, sources: list[Source], in_counts: bool) -> Calibration:
    program = current_program(campaign)
    assert program.signal
    sources = sources[:: math.ceil(len(sources) / MOST_RUNS)]
    runs = []
    for source in campaign.track(sources, "Reading", len(sources)):
        run = read_new_run(campaign, program, source, in_counts)
        runs.append(replace(run, pressure_bar=None))

    def records_at(angle_centideg: int) -> list[Records]:
        return [campaign.records_of(program, run, angle_centideg) for run in runs]

    try:
        fit = fit_trim(program, records_at)
    except InputError as error:
        others = f" and {len(sources) - 1} more" if len(sources) > 1 else ""
        raise InputError(f"{sources[0].path}{others}: {error}") from None
    notes = notes_on({run.source.name: run.notes for run in runs}) + fit.notes
    if fit.decided < SOUND_DECIDED:
        notes.append(
            f"Even so, {1 - fit.decided:.0%} of the cycles get no verdict, so the sensor may "
            "differ in more than gain, polarity and angle. Check it with `crankwise evaluate`."
        )
    if len(runs) <= FEW_RUNS:
        notes.append(
            "Valves move and change in loudness from run to run, and so few runs do not average "
            "that out. Give ten or so, at several speeds."
        )

    path = Outputs(campaign).calibration
    fields = fit.trim.fields()
    write_files({path: calibration_text(program, fields)})
    centideg = fit.trim.angle_centideg
    return Calibration.model_validate(
        {
            "calibration": path,
            "files": [source.name for source in sources],
            "channels": [
                {"name": name, "gain": 1 / abs(gain), "reversed": gain < 0}
                for name, gain in zip(program.signal.channels, fit.trim.gains, strict=True)
            ],
            "angle_deg": None if centideg is None else centideg / 100,
            "fields": fields,
            "decided_before": fit.decided_before,
            "decided": fit.decided,
            "notes": notes,
        }
    )
