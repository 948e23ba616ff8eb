"""Takes the reference and the builds of a timed firmware through the same streams."""

import numpy as np

from crankwise.codegen.acquisition.timed import Firing, Stream, timed_of
from crankwise.codegen.acquisition.timed.crank import LEARNING_TURNS
from crankwise.codegen.fixed import INT16_MAX, INT16_MIN, Ints
from crankwise.codegen.ir.graph import Parameters
from crankwise.codegen.ir.names import ANGLE, SAMPLES
from crankwise.codegen.ir.status import Status
from crankwise.codegen.program import Program
from crankwise.sim import hostile
from crankwise.sim.decoder_trace import FIELDS, decoder_trace
from crankwise.sim.outcome import Verification
from crankwise.sim.random_streams import TURNS, limit_streams, random_streams
from crankwise.sim.replay import (
    STATUS_COLUMN,
    Replay,
    expected_verdicts,
    reference_engine,
    replay_of,
    verdicts_of,
    with_rare_polls,
)
from crankwise.sim.streams import fuel_cut_stream, hostile_streams, turning
from crankwise.sim.targets.host import Host, StoredWheel
from crankwise.sim.targets.machine import Machine

RANDOM_STREAMS = 40  # on the host alone, since they try code that is the same on every CPU
LIMIT_STREAMS = 100
MOST_LIMIT_EDGES = 300_000  # about a second's work, so a fine wheel gets fewer such streams
LATE_CYCLES = 12  # of the stream whose polls come too late
TURNS_LEFT_TO_LEARN = 2  # of a wheel that is restored


class StreamChecker:
    """Only the builds that ship get streams. What it finds goes into `outcome`."""

    def __init__(self, program: Program, machines: list[Machine], outcome: Verification) -> None:
        timed = timed_of(program.signal)
        assert timed and program.signal
        self._program = program
        self._timed = timed
        self._channels = len(program.signal.channels)
        self._machines = [machine for machine in machines if not machine.traced]
        self._host = next(machine for machine in self._machines if isinstance(machine, Host))
        self._outcome = outcome
        self._rng = np.random.default_rng(0)
        self._counts = None
        if timed.sampling:
            _, records = hostile.hostile_records(program.signal)
            self._counts = records[SAMPLES][-1].reshape(-1, self._channels)

    def check(
        self, name: str, stream: Stream, emulated: bool, changes: Parameters | None = None
    ) -> None:
        """Each machine gets the calls in another order."""
        expected = expected_verdicts(self._program, stream, changes)
        for machine in self._machines if emulated else [self._host]:
            replay = replay_of(self._program, stream, self._rng, changes, expected)
            self._compare(machine, name, machine.replayed(replay), expected)

    def check_hostile(self) -> None:
        timed = self._timed
        for name, stream in hostile_streams(timed, self._channels):
            self.check(f"hostile stream ({name})", stream, emulated=True)
        for name, stream in random_streams(timed, self._channels, RANDOM_STREAMS, seed=0):
            self.check(f"hostile stream ({name})", stream, emulated=False)
        self._check_decoder_states()
        if timed.sampling:
            self._check_angles()
            self._check_late_polls()
        if timed.crank:
            self._check_stored_wheel()

    def short_replay(self) -> Replay:
        """For the test vectors."""
        rpm = max(0.7 * self._timed.highest_rpm, 1.01 * self._timed.lowest_rpm)
        return replay_of(self._program, turning(self._timed, rpm, 2, self._counts))

    def _compare(self, machine: Machine, name: str, verdicts: Ints, expected: Ints) -> None:
        outcome = self._outcome
        if machine is self._host:
            outcome.streamed += len(expected)
        case = f"the number of verdicts of {name}"
        outcome.expect(machine.name, "timed", case, len(verdicts), len(expected))
        if len(verdicts) == len(expected):
            names = [f"verdict {number + 1} of {name}" for number in range(len(verdicts))]
            differs = outcome.differences(machine.name, "timed", verdicts, expected, names)
            outcome.mismatches += int(differs.sum())

    def _slowest_stream(self, cycles: int) -> Stream:
        """Its spans fill the ring of samples most."""
        return turning(self._timed, 1.001 * self._timed.lowest_rpm, cycles, self._counts)

    def _check_decoder_states(self) -> None:
        stream_edges = TURNS * self._timed.wheel.teeth
        count = min(LIMIT_STREAMS, MOST_LIMIT_EDGES // stream_edges + 1)
        for name, stream in limit_streams(self._timed, count, seed=0):
            trace = decoder_trace(self._timed, stream, self._rng)
            states = self._host.decoder_states(trace)
            differences = np.argwhere(states != trace.states)
            if len(differences):
                poll, field = differences[0]  # the later ones follow from it
                case = f"its {FIELDS[field]} after poll {poll + 1} of hostile stream ({name})"
                found = int(states[poll, field])
                expected = int(trace.states[poll, field])
                self._outcome.expect(self._host.name, "tooth decoder", case, found, expected)

    def _check_angles(self) -> None:
        assert self._timed.sampling
        if ANGLE not in self._program.calibration:
            return
        limit = self._timed.sampling.max_angle_centideg
        for angle in (-limit, limit):
            name = f"a stream at the angle {angle}"
            self.check(name, self._slowest_stream(2), emulated=True, changes={ANGLE: [angle]})

    def _check_late_polls(self) -> None:
        """Outside the contract, each verdict must be either right or POLLED_LATE."""
        stream = self._slowest_stream(LATE_CYCLES)
        firings = list(reference_engine(self._program, stream).firings())
        punctual = replay_of(self._program, stream, verdicts=verdicts_of(self._program, firings))
        late = with_rare_polls(punctual, self._blocks_that_the_queue_lasts(stream), self._rng)
        verdicts = self._host.replayed(late)

        is_late = verdicts[: len(firings), STATUS_COLUMN] == Status.POLLED_LATE
        for number in np.flatnonzero(is_late):
            firings[number] = Firing(firings[number].cylinder, Status.POLLED_LATE)
        expected = verdicts_of(self._program, firings)
        self._compare(self._host, "hostile stream (late polls)", verdicts, expected)

    def _blocks_that_the_queue_lasts(self, stream: Stream) -> int:
        """With polls no further apart, samples may be overwritten, but no edge is."""
        sampling = self._timed.sampling
        buffers = self._timed.buffers
        assert sampling
        queue_ticks = (buffers.poll_teeth - 1) * int(np.diff(stream.teeth).min())
        wait_ticks = sampling.block_ticks + sampling.reach_ticks + buffers.most_shift_ticks
        return max((queue_ticks - wait_ticks) // sampling.block_ticks, 1)

    def _check_stored_wheel(self) -> None:
        """A wheel is restored, learnt to its end if this firmware can, and stored."""
        assert self._timed.crank
        host = self._host
        outcome = self._outcome
        stream = fuel_cut_stream(self._timed, TURNS_LEFT_TO_LEARN, self._counts, self._rng)
        engine = reference_engine(self._program, stream)
        learner = engine.learner
        assert learner
        learner.corrections[:] = self._rng.integers(INT16_MIN, INT16_MAX, len(learner.corrections))
        learner.turns = LEARNING_TURNS
        if self._timed.crank.fuel_cut:
            learner.turns -= TURNS_LEFT_TO_LEARN

        host.calibrate()
        identifier = self._program.identifier
        status = host.restore_wheel(StoredWheel(identifier, learner.turns, learner.corrections))
        outcome.expect(host.name, "engine_restore_wheel", "its status", status, Status.OK)
        unusable = {
            "another model's wheel": StoredWheel(identifier ^ 1, 0, -learner.corrections),
            "a damaged wheel": StoredWheel(identifier, LEARNING_TURNS + 1, -learner.corrections),
        }
        for case, wheel in unusable.items():
            status = host.restore_wheel(wheel)
            outcome.expect(host.name, "engine_restore_wheel", case, status, Status.BAD_CALIBRATION)

        expected = verdicts_of(self._program, list(engine.firings()))
        verdicts = host.played_on(replay_of(self._program, stream, self._rng, verdicts=expected))
        self._compare(host, "hostile stream (a restored wheel)", verdicts, expected)

        stored = np.hstack(host.stored_wheel(len(learner.corrections)))[None]
        learnt = np.hstack(StoredWheel(identifier, learner.turns, learner.corrections))[None]
        differs = outcome.differences(host.name, "engine_store_wheel", stored, learnt, ["a wheel"])
        outcome.mismatches += int(differs.sum())
