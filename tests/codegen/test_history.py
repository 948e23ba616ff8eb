"""State across cycles, the calibration, and settings that need no training."""

from typing import Literal

import numpy as np
import pytest

from crankwise.codegen import Program
from crankwise.codegen.ecu_settings import with_ecu_settings
from crankwise.codegen.errors import InputError
from crankwise.codegen.ir.graph import Graph
from crankwise.codegen.ir.names import ANGLE, CYLINDER, FEATURES, SAMPLES, STATUS
from crankwise.codegen.ir.ranges import Bounds
from crankwise.codegen.ir.status import Status
from crankwise.codegen.program import Output, Quantity
from crankwise.codegen.stages.base import StatefulStage
from crankwise.codegen.stages.evidence import Evidence
from crankwise.sim.targets.host import Host
from handmade import handmade, records
from support import assert_equivalent


class Streak(StatefulStage):
    """How many records in a row have had no decision. It is defined outside the package."""

    kind: Literal["test_streak"] = "test_streak"

    most: int = 1000
    claimed: int = 1000

    @property
    def state_size(self):
        return 1

    def step(self, state, status):
        return np.minimum(state + 1, self.most) * (status > 0)

    def invariant(self, status):
        return Bounds.each(0, self.claimed)

    def step_bounds(self, proof, state, status):
        return Bounds.each(0, min(state.peak + 1, self.most))

    def emit(self, code):
        streak = code.output_at(0)
        longer = f"cw_smaller({streak} + 1, {self.most})"
        code.on_finish(f"{streak} = ({code.input_at(0)} > 0) ? {longer} : 0;")


@pytest.fixture(scope="module")
def program():
    return handmade()


@pytest.fixture(scope="module")
def loaded(program, tmp_path_factory):
    with Host(program, program.save(tmp_path_factory.mktemp("toy")), traced=True) as host:
        yield host


@pytest.fixture
def host(loaded):
    assert loaded.calibrate() == Status.OK
    return loaded


def lateness(host):
    """The running mean, read after a record of the cylinder that does not hear the landmark."""
    second_cylinder = {name: rows[1:] for name, rows in records(2).items()}
    return host.run(second_cylinder)["result.lateness"].item()


def test_a_stage_from_outside_is_stored_proved_and_verified_over_sequences(tmp_path):
    # Its span is the whole record, so any calibrated angle needs samples from past an end.
    program = handmade(span=(0, 720))
    streak = Streak(name="streak", inputs=(STATUS,), per_cylinder=True)
    readout = Output(field="streak", stage="streak", index=0, bits=16, meaning=Quantity(name="n"))
    program = program.changed(
        monitors=(*program.monitors, streak), readouts=(*program.readouts, readout)
    )
    (tmp_path / "model.json").write_text(program.to_json())
    program = Program.load(tmp_path / "model.json")
    inputs = records(24, late_deg=6)
    assert program.run(inputs)["streak"][-2:].tolist() == [6, 6]
    assert_equivalent(program, inputs, tmp_path)


def test_a_state_that_could_outgrow_its_invariant_is_refused():
    graph = Graph({STATUS: Bounds.each(0, 20)})
    with pytest.raises(InputError, match="an invariant that every step keeps"):
        graph.add(Streak(name="streak", inputs=(STATUS,), most=1001))


def test_history_builds_up_and_restarts_with_each_run(program):
    inputs = records(32, late_deg=6)
    statuses = program.run(inputs, runs=np.arange(32) // 16)[STATUS].reshape(2, 16)
    # Six degrees, an eighth at a time, pass 3.5 with the seventh record of cylinder 1.
    assert statuses.tolist() == [[Status.OK] * 12 + [Status.LANDMARK_MOVED] * 4] * 2


def test_a_refused_record_leaves_the_history_alone(program, host):
    inputs = records(6, late_deg=6)
    refused = np.array([0, 0, Status.TOOTH_FAULT, 0, 0, 0])
    result = program.run(inputs, refused=refused)
    assert result["lateness"].tolist() == [75, 75, 75, 75, 141, 141]
    assert result[STATUS].tolist() == refused.tolist()
    assert host.run(inputs, refused=refused)["result.lateness"][:, 0].tolist()[-1] == 141


def test_only_init_clears_the_history(host):
    host.run(records(8, late_deg=6))
    before = lateness(host)
    assert before > 200
    host.run({FEATURES: np.zeros((1, 3)), CYLINDER: np.ones((1, 1))})
    assert host.self_test() == Status.OK
    assert host.recalibrate({"limits": [900]}) == Status.OK
    assert lateness(host) == before
    host.calibrate()
    assert lateness(host) == 0


def test_the_switch_turns_the_landmark_off_at_once(host):
    assert host.run(records(20, late_deg=6))[STATUS][-1] == Status.LANDMARK_MOVED
    host.recalibrate({"landmark_enabled": [0]})
    assert not host.run(records(20, late_deg=6))[STATUS].any()


@pytest.mark.parametrize("late_deg", [-12, 7])
def test_the_calibrated_angle_undoes_a_shift(host, late_deg):
    expected = host.run(records(20))
    host.calibrate({ANGLE: [100 * late_deg]})
    shifted = host.run(records(20, late_deg))
    assert len(set(expected["result.burn_centideg"].ravel())) > 10
    assert all(np.array_equal(shifted[name], expected[name]) for name in expected)


def test_an_edit_in_place_applies_or_is_refused(host):
    inputs = records(10)
    assert host.run(inputs)["result.class_index"].any()
    host.edit_calibration({"limits": [17000]})
    assert not host.run(inputs)["result.class_index"].any()
    for name in ("limits", "gain", "offset", ANGLE):
        host.edit_calibration({name: [2**31 - 1]})
        result = host.run(inputs)
        assert set(result[STATUS].ravel()) == {Status.BAD_CALIBRATION}
        assert set(result["result.class_index"].ravel()) == {-1}


def test_another_adc_zero_gives_the_same_answers_with_no_training(program):
    inputs = records(12)
    for zero in (2048, 1500, -300):
        changed = with_ecu_settings(program, can_id=0x500, debounce=(2, 3), counts_at_zero=zero)
        answers = changed.answers(inputs | {SAMPLES: inputs[SAMPLES] + zero})
        assert answers.tolist() == program.answers(inputs).tolist()
        back = with_ecu_settings(changed, can_id=0x500, debounce=(2, 3), counts_at_zero=0)
        assert back.to_json() == program.to_json()


def test_debouncing_can_be_changed_or_dropped(program):
    inputs = records(40)
    at_once = with_ecu_settings(program, can_id=1, debounce=(1, 1), healthy=["late"]).run(inputs)
    assert at_once["fault"].tolist() == (at_once["class_index"] == 0).tolist()
    assert "fault" not in with_ecu_settings(program, can_id=1).run(inputs)
    with pytest.raises(InputError, match="among normal, late"):
        with_ecu_settings(program, can_id=1, debounce=(1, 1), healthy=["fine"])


def test_evidence_rises_and_falls_by_limited_steps_between_zero_and_its_ceiling():
    evidence = Evidence(
        name="evidence", inputs=("x",), allowances=[10], most_rise=5, most_fall=2, ceiling=12
    )
    values = np.array([0, 13, 99, 99, 99, 9, -99, 10])[:, None]
    assert evidence.reference(values)[:, 0].tolist() == [0, 3, 8, 12, 12, 11, 9, 9]
