"""What the other estimates and their limits say of burns and cylinders that training never saw."""

import numpy as np
import polars as pl
import pytest

from crankwise.codegen import Program
from crankwise.codegen.errors import InputError
from crankwise.project import Project
from crankwise.sim.engines.hcci import Hcci
from crankwise.sim.engines.production import Production
from crankwise.sim.engines.recipe import write_recipe
from crankwise.trainer.config.labels import Labels
from crankwise.trainer.results import _overconfidence_notes
from support import QUICK_FEATURES, assert_equivalent, edit, without_checks

CA50_CLASSES = 'classes = ["normal", "late", "very_late"]\nca50_limits_deg = [12, 20]\n'


class Phased(Hcci):
    """Campaign 0 is well phased, and any other burns far later."""

    def phasings(self, rng):
        return rng.uniform(3, 8, self.runs) + 18 * bool(self.campaign)


@pytest.fixture(scope="module")
def late(tmp_path_factory):
    """The program, and the records of late burns."""
    folder = tmp_path_factory.mktemp("well-phased")
    config = write_recipe(Phased(runs=12, cycles=16), folder)
    edit(config, CA50_CLASSES, 'limits = [{ class = "slow", of = "ca90", above = 14.0 }]\n')
    edit(config, "[features]", QUICK_FEATURES)
    edit(config, 'kind = "mlp"', 'kind = "mlp"\nestimate = ["peak_bar", "ca90", "ca50"]')
    Project.open(without_checks(folder)).train(jobs=1)
    program = Program.load(folder / "build/model.json")

    runs = list(Phased(runs=4, cycles=8, campaign=1).simulate())
    waves = np.reshape([run.channels["vibration [m/s^2]"] for run in runs], (32, -1, 1))
    rpm = np.concatenate([run.truth["rpm"] for run in runs]).round().astype(int)
    return program, {"samples": program.signal.counts(waves), "rpm": rpm[:, None]}


def test_ca90_does_not_fold_back_on_a_late_burn(late):
    program, inputs = late
    result = program.run(inputs)
    assert np.mean(result["ca90_bound"] == 1) > 0.9
    assert np.mean(result["class_index"] == program.classes.index("slow")) > 0.9


def test_the_peak_is_in_doubt_where_ca50_is_only_a_bound(late, tmp_path):
    program, inputs = late
    result = program.run(inputs)
    (peak,) = (stage for stage in program.model if stage.name == "peak_result")
    deviations = result["peak_sd_centibar"][result["ca50_bound"] != 0]
    assert len(deviations) > 25
    assert deviations == pytest.approx(0.3 * (peak.high - peak.low), rel=0.01)
    assert_equivalent(program, inputs, tmp_path)


@pytest.mark.parametrize(
    ("limit", "message"),
    [(550, "egt is below 550 in 0 of the training .* cylinder 2"), (500, "is its lowest value")],
)
def test_a_limit_that_the_labels_cannot_teach_stops_training(tmp_path, limit, message):
    config = write_recipe(Production(runs=8, cycles=6, cylinders=2), tmp_path)
    edit(config, CA50_CLASSES, "")
    Project.open(config).label(jobs=1)
    labels = pl.read_csv(tmp_path / "build/labels.csv")
    table = labels.select("file", "cycle", "cylinder", "ca50", egt="cylinder")
    table.with_columns(egt=500.0 * pl.col("egt") + 100 * (pl.col("cycle") % 2)).write_csv(
        tmp_path / "table.csv"
    )
    limits = f'limits = [{{ class = "hot", of = "egt", above = {limit} }}]'
    edit(config, "[labels]\n", f'[labels]\nfrom = "table"\ntable = "table.csv"\n{limits}\n')
    with pytest.raises(InputError, match=message):
        Project.open(config).train(jobs=1)


@pytest.mark.parametrize(("side", "mild", "severe"), [("above", 3, 4.5), ("below", 2, 1)])
def test_a_limit_that_an_earlier_one_hides_is_refused(side, mild, severe):
    limits = [
        {"class": "severe", "of": "imep_bar", side: severe},
        {"class": "mild", "of": "imep_bar", side: mild},
    ]
    assert Labels(limits=limits).graded_classes == ["normal", "severe", "mild"]
    with pytest.raises(ValueError, match="list 'severe' first"):
        Labels(limits=limits[::-1])


def test_deviations_that_promise_too_much_get_a_note():
    (note,) = _overconfidence_notes({"coverage": {"ca50": 0.9, "imep_bar": 0.51, "ca10": None}})
    assert "Only 51% of the test's errors in imep_bar" in note
