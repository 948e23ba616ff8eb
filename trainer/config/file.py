"""`crankwise.toml` as a whole: the checks between its sections, what follows from them, and its errors."""

import tomllib
from pathlib import Path
from typing import Annotated, Any, Literal, Self, get_args

from pydantic import AfterValidator, BaseModel, PrivateAttr, ValidationError, model_validator

from crankwise.codegen.emit.text import check_name
from crankwise.codegen.errors import InputError, suggestion
from crankwise.trainer.config.data import Data
from crankwise.trainer.config.ecu import Firmware, Target
from crankwise.trainer.config.engine import Engine
from crankwise.trainer.config.labels import Labels
from crankwise.trainer.config.learning import Compare, Features, Model, Report, Training, Tuning
from crankwise.trainer.config.section import Section


class Config(Section):
    name: Annotated[str, AfterValidator(check_name)] = "engine"
    engine: Engine = Engine()
    data: Data
    labels: Labels = Labels()
    features: Features = Features()
    model: Model = Model()
    training: Training = Training()
    tuning: Tuning = Tuning()
    target: Target = Target()
    firmware: Firmware = Firmware()
    compare: Compare = Compare()
    report: Report = Report()

    _path: Path = PrivateAttr(Path("crankwise.toml"))

    @model_validator(mode="after")
    def _consistent(self) -> Self:
        data, cylinders = self.data, len(self.engine.firing_order)
        if len(data.pressure) > cylinders:
            raise ValueError(
                f"[data] pressure names {len(data.pressure)} channels, so [engine] needs their firing_order"
            )
        if data.window_samples and (self.labels.source == "ca50" or cylinders > 1):
            raise ValueError(
                "windows have no crank angle, so no CA50 and no cylinders: set [labels] from"
            )
        if data.window_samples and self.target.wheel:
            raise ValueError(
                "windows have no crank angle: leave out [target] wheel, and set the rate by resample_hz"
            )
        if data.crank and data.pressure and "tdc_deg" not in data.model_fields_set:
            raise ValueError(
                "[data] tdc_deg is missing: give the degrees from the first tooth after the gap to a TDC"
            )
        return self

    @property
    def cycle_deg(self) -> Literal[360, 720]:
        return self.engine.cycle_deg

    @property
    def tdc_deg(self) -> float:
        return self.data.tdc_deg + self.data.tdc_offset_deg

    @property
    def target_tdc_deg(self) -> float:
        """From the tooth that starts the ECU's cycle."""
        return (
            self.tdc_deg if self.target.tdc_deg is None else self.target.tdc_deg
        ) % self.cycle_deg

    @property
    def ticks_per_sample(self) -> int:
        rate = self.target.sample_rate_hz or 1.0
        return min(round((self.target.timer_hz or 1e7) / rate), 2**16)

    @property
    def firing_deg(self) -> dict[int, float]:
        """How long after cylinder 1 each cylinder fires, in that order."""
        return self.engine.firing_deg

    @property
    def compression_deg(self) -> tuple[float, float]:
        """A stretch after the valves or ports have closed, and before combustion."""
        given = self.labels.pegging_deg if self.labels.pegging == "polytropic" else None
        return given or ((-110.0, -60.0) if self.engine.strokes == 4 else (-85.0, -50.0))

    @property
    def knows_speed(self) -> bool:
        """The recordings tell each cycle's own speed."""
        return bool(self.data.speed or self.data.crank)

    @property
    def by_ca50(self) -> bool:
        """The classes follow from CA50 and its limits."""
        return self.labels.source == "ca50" or (
            self.labels.source == "table" and bool(self.labels.ca50_limits_deg)
        )

    @property
    def path(self) -> Path:
        return self._path

    @property
    def build(self) -> Path:
        return self._path.parent / "build"

    def changed(self, **sections: dict[str, Any]) -> "Config":
        """A copy with some keys of some sections replaced."""
        return self.model_copy(
            update={
                key: getattr(self, key).model_copy(update=keys) for key, keys in sections.items()
            }
        )


def load_config(path: Path) -> Config:
    path = path / "crankwise.toml" if path.is_dir() else path
    if not path.is_file():
        raise InputError(
            f"{path} does not exist. Name a config file, or try `crankwise demo` for an example."
        )
    try:
        config = Config.model_validate(tomllib.loads(path.read_text(encoding="utf-8-sig")))
    except UnicodeDecodeError:
        raise InputError(f"{path} is not UTF-8 text. Save it as UTF-8.") from None
    except tomllib.TOMLDecodeError as error:
        hint = "Text needs quotes, paths need / in place of \\, and decimals need a point."
        raise InputError(f"{path} is not valid TOML: {error}. {hint}") from None
    except ValidationError as error:
        problems = sorted(error.errors(), key=lambda problem: problem["type"] != "extra_forbidden")
        raise InputError(f"{path}: {_explain(problems[0])}") from None
    config._path = path
    return config


def _sections() -> dict[str, type[BaseModel]]:
    kinds = {
        key: (get_args(field.annotation) or [field.annotation])[0]
        for key, field in Config.model_fields.items()
    }
    return {
        key: kind
        for key, kind in kinds.items()
        if isinstance(kind, type) and issubclass(kind, Section)
    }


def _keys(section: type[BaseModel]) -> list[str]:
    return [field.alias or key for key, field in section.model_fields.items()]


def _explain(problem: Any) -> str:
    sections, place = _sections(), [str(part) for part in problem["loc"]]
    section = place.pop(0) if place and place[0] in sections else ""
    where = " ".join(filter(None, [section and f"[{section}]", *place[:1]]))
    if problem["type"] == "extra_forbidden":
        homes = [f"under [{name}]" for name, other in sections.items() if place[0] in _keys(other)]
        homes += ["above the first section"] * (place[0] == "name")
        advice = (
            f"It belongs {homes[0]}."
            if homes
            else suggestion(place[0], _keys(sections.get(section, Config)))
        )
        return f"{where} is an unknown key. {advice}"
    if problem["type"] == "missing" and len(place) <= 1:
        return f"{where} is missing. Add it."
    if problem["type"] == "value_error":
        return f"{where}{': ' * bool(where)}{problem['msg'].removeprefix('Value error, ').rstrip('.')}."
    return f"{where} cannot be {problem['input']!r}. {problem['msg'].replace('Input', 'It')}."
