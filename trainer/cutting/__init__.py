"""Cuts a recording into records: cycles with firing TDC at their middle sample, or windows in time.

A layout turns the file's channels into `Clocked` series, which are read a piece at a time.
`alignment` finds the firing TDC in them, and `records` cuts them there.
"""

from collections.abc import Iterator
from dataclasses import replace

from crankwise.trainer.cutting import layouts
from crankwise.trainer.cutting.alignment import align
from crankwise.trainer.cutting.channels import Channels, SignalUse
from crankwise.trainer.cutting.plan import CuttingPlan, cutting_plan
from crankwise.trainer.cutting.records import Cutter
from crankwise.trainer.cutting.revolution import Templates, learn_templates
from crankwise.trainer.cutting.run import Run, Teeth, joined
from crankwise.trainer.cutting.timed import in_time
from crankwise.trainer.sources import Source

__all__ = [
    "CuttingPlan",
    "Run",
    "SignalUse",
    "Teeth",
    "Templates",
    "cut_pieces",
    "cut_run",
    "cutting_plan",
    "joined",
    "learn_templates",
]


def cut_run(
    plan: CuttingPlan,
    source: Source,
    with_signal: SignalUse,
    templates: Templates | None = None,
    predicting: bool = False,
    rate_hz: float | None = None,
) -> Run:
    """All the records of one recording.

    `templates` tell which revolution fires where the recording has no pressure. When `predicting`,
    channels that only training needs may be absent. Windows are brought to `rate_hz`, if given.
    """
    return joined(list(cut_pieces(plan, source, with_signal, templates, predicting, rate_hz)))


def cut_pieces(
    plan: CuttingPlan,
    source: Source,
    with_signal: SignalUse,
    templates: Templates | None = None,
    predicting: bool = False,
    rate_hz: float | None = None,
) -> Iterator[Run]:
    """The same as `cut_run`, a few million samples at a time, with cycle numbers running on.

    Only the last piece has `in_time`, which covers the rows of them all.
    """
    channels = Channels.open(plan, source, with_signal, predicting)
    alignment = align(channels, layouts.clocked_series(channels, rate_hz), templates)
    cutter = Cutter(channels, source, alignment)
    for first_cycle, stop_cycle in cutter.pieces():
        run = cutter.cut(first_cycle, stop_cycle)
        is_last = stop_cycle == cutter.cycle_count
        has_inputs = run.signal is not None or not plan.needs_signal
        if is_last and plan.ecu and with_signal is True and has_inputs:
            run = replace(run, in_time=in_time(plan, cutter))
        yield run
