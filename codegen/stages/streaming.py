"""The C of layers that pass a sequence on a few steps at a time, as `cw_stream.h` describes."""

import math
from dataclasses import dataclass, replace

from crankwise.codegen.c_text import indented
from crankwise.codegen.stages.base import StageCode
from crankwise.codegen.stages.mix import Mix
from crankwise.codegen.stages.window import Window

LINE_SLACK = 4  # values, as CW_LINE_SLACK
# The places that the last layer may compute in one round.
ROUND_SIZES = (1, 2, 3, 4, 5, 6, 8, 10, 12, 16, 24, 32, 48, 64)
SLOWDOWN_FOR_RAM = 1.05  # a schedule that is this much slower than the best may win by its RAM
LINE_INSTRUCTIONS = 60  # to move one line on, apart from copying what it keeps
COPY_INSTRUCTIONS = 3  # for each value that it keeps or pads


@dataclass(frozen=True)
class Link:
    """One layer of a stream. It reads a line, and writes the next one or the stage's output."""

    name: str
    window: Window

    @property
    def out_channels(self) -> int:
        return self.window.channels

    @property
    def padding(self) -> int:
        """The value of the steps outside the sequence."""
        return 0

    def instructions(self, places: int) -> int:
        """About what this many places cost a Cortex-M4. It only guides the schedule."""
        raise NotImplementedError

    def call(self, code: StageCode, target: str, line: str, places: int) -> str:
        """The C statement that computes `stretch`, of at most this many places, into a target."""
        raise NotImplementedError

    def ending(self, code: StageCode) -> list[str]:
        """C statements for after the last round."""
        return []


@dataclass(frozen=True)
class MixLink(Link):
    mix: Mix

    def instructions(self, places: int) -> int:
        return 14 * places * self.window.channels

    def call(self, code: StageCode, target: str, line: str, places: int) -> str:
        mix = self.mix.declare(code, self.window.channels, f"{self.name}_")
        return f"cw_mix_line({target}, {line}, stretch, &{mix});"


@dataclass(frozen=True)
class Intake:
    """How the sequence lies in the stage's input, and how it gets to 16 bits."""

    channels: int
    step_pitch: int
    channel_pitch: int = 1
    start: int = 0
    mix: Mix | None = None

    @classmethod
    def plain(cls, window: Window) -> "Intake":
        return cls(window.channels, step_pitch=window.channels)

    def call(self, code: StageCode, target: str) -> str:
        code.use("mix")
        mix = "CW_NULL"
        if self.mix:
            mix = "&" + self.mix.declare(code, self.channels, f"{self.mix.name}_")
        fields = {
            "mix": mix,
            "channels": f"{self.channels}u",
            "step_pitch": self.step_pitch,
            "channel_pitch": self.channel_pitch,
            "start": self.start,
        }
        intake = code.constant("cw_intake", "intake", fields)
        return f"cw_take_in({target}, {code.input()}, stretch, &{intake});"


@dataclass(frozen=True)
class Line:
    """As `cw_line`: the part of a sequence that one layer writes and the next one reads."""

    start: int
    fresh: int
    kept: int
    length: int
    channels: int
    padding: int = 0

    @property
    def size(self) -> int:
        """In values."""
        return (self.kept + self.fresh) * self.channels + LINE_SLACK

    def input_of(self, link: Link) -> "Line":
        """The line that a link must read to write this one."""
        window = link.window
        stride = window.stride
        kept = max(window.span - stride, 0)
        return Line(
            start=self.start * stride - window.before + kept,
            fresh=self.fresh * stride,
            kept=kept,
            length=min(window.length, (self.length - 1) * stride + window.span - window.before),
            channels=window.channels,
            padding=link.padding,
        )

    def declare(self, code: StageCode, name: str) -> str:
        fields = {
            "start": self.start,
            "fresh": f"{self.fresh}u",
            "kept": f"{self.kept}u",
            "length": f"{max(self.length, 0)}u",
            "channels": f"{self.channels}u",
            "padding": self.padding,
        }
        return code.constant("cw_line", name, fields)


@dataclass(frozen=True)
class Schedule:
    lines: list[Line]
    """The one that each link reads, and then the output."""
    rounds: int

    @property
    def size(self) -> int:
        """The values that the lines hold."""
        return sum(line.size for line in self.lines[:-1])


@dataclass(frozen=True)
class Stream:
    intake: Intake
    links: list[Link]

    def _schedule(self, round_size: int) -> Schedule:
        last = self.links[-1]
        lines = [Line(0, round_size, 0, last.window.places, last.out_channels)]
        for link in reversed(self.links):
            lines.insert(0, lines[0].input_of(link))
        # Until the first output's window is full, earlier layers have rounds to themselves.
        lead = max(math.ceil(line.start / line.fresh) for line in lines)
        lines = [replace(line, start=line.start - lead * line.fresh) for line in lines]
        return Schedule(lines, lead + math.ceil(last.window.places / round_size))

    def _instructions(self, schedule: Schedule) -> float:
        total = 0.0
        for link, source, target in zip(
            self.links, schedule.lines, schedule.lines[1:], strict=False
        ):
            places = min(target.fresh, link.window.places)
            total += link.instructions(places) * link.window.places / places
            copied_steps = schedule.rounds * (source.kept + source.fresh) - source.length
            total += COPY_INSTRUCTIONS * copied_steps * source.channels
            total += LINE_INSTRUCTIONS * schedule.rounds
        return total

    def best_schedule(self) -> Schedule:
        """The one that takes least RAM, of those that are about as quick as any."""
        schedules = [self._schedule(size) for size in ROUND_SIZES]
        costs = [self._instructions(schedule) for schedule in schedules]
        quick_enough = [
            schedule
            for schedule, cost in zip(schedules, costs, strict=True)
            if cost <= SLOWDOWN_FOR_RAM * min(costs)
        ]
        return min(quick_enough, key=lambda schedule: schedule.size)

    def emit(self, code: StageCode) -> None:
        schedule = self.best_schedule()
        *inputs, output = schedule.lines
        names = [f"{link.name}_line" for link in self.links]
        one_round = []
        for number, (line, name) in enumerate(zip(inputs, names, strict=True)):
            shape = line.declare(code, name)
            code.on_finish(
                f"int16_t *{name} = {code.scratch(line.size, 16, name=name)};",
                f"cw_line_begin({name}, &{shape});",
            )
            one_round.append(f"stretch = cw_stretch_in(round, &{shape});")
            one_round.append(f"out = cw_line_advance({name}, stretch, &{shape});")
            if number == 0:
                one_round.append(self.intake.call(code, "out"))
            else:
                writer = self.links[number - 1]
                one_round.append(writer.call(code, "out", names[number - 1], _most_places(line)))

        shape = output.declare(code, "output_line")
        target = f"cw_output_for({code.output}, stretch, &{shape})"
        one_round.append(f"stretch = cw_stretch_in(round, &{shape});")
        one_round.append(self.links[-1].call(code, target, names[-1], _most_places(output)))
        code.on_finish(
            "CW_ROLLED",
            f"for (uint32_t round = 0u; round < {schedule.rounds}u; round++) {{",
            *indented(["cw_stretch stretch;", "cw_target out;", *one_round]),
            "}",
            *self.links[-1].ending(code),
        )


def _most_places(line: Line) -> int:
    """That its writer computes in one round."""
    return max(min(line.fresh, line.length), 1)
