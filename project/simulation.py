"""`simulate`: the recipes by name."""

import math
from collections.abc import Mapping
from dataclasses import dataclass, fields
from pathlib import Path
from typing import Any

from crankwise.codegen.errors import InputError, suggestion
from crankwise.project.results import Simulation
from crankwise.sim.engines.cutoff import CylinderCutoff
from crankwise.sim.engines.production import Production
from crankwise.sim.engines.rail import RailPressure
from crankwise.sim.engines.recipe import write_recipe
from crankwise.sim.engines.sound import EngineAudio
from crankwise.trainer.progress import Track


@dataclass(frozen=True)
class Simulator:
    recipe: Any
    """A dataclass, whose fields are the settings."""
    formats: tuple[str, ...] = ("npz", "csv")
    """The default comes first."""


SIMULATORS = {
    "hcci": Simulator(Production),
    "cylinder-cutoff": Simulator(CylinderCutoff),
    "rail-pressure": Simulator(RailPressure),
    "engine-audio": Simulator(EngineAudio, formats=("wav",)),
}


# The lowest and the highest value of each setting. The recipes check the others.
LIMITS = {
    "runs": (1, 5000),
    "cycles": (1, 2000),
    "misfires": (0, 1),
    "knock": (0, 1),
    "ramp": (0, 5000),
    "tooth_error_deg": (0, 0.5),
    "lost_teeth": (0, 0.01),
    "fuel_cuts": (0, 1),
    "road_nm": (0, 20),
    "campaign": (0, math.inf),
    "wheel_seed": (0, math.inf),
    "seed": (0, math.inf),
}


def simulate(
    name: str, folder: Path, file_format: str | None, settings: Mapping[str, Any], track: Track
) -> Simulation:
    """A setting that is None keeps the recipe's default."""
    simulator = SIMULATORS.get(name.lower().replace("_", "-"))
    if simulator is None:
        raise InputError(f"there is no recipe {name!r}. {suggestion(name, SIMULATORS)}")

    file_format = (file_format or simulator.formats[0]).lower()
    if file_format not in simulator.formats:
        advice = suggestion(file_format, simulator.formats)
        raise InputError(f"--format cannot be {file_format!r}. {advice}")

    given = {key: value for key, value in settings.items() if value is not None}
    known = {field.name for field in fields(simulator.recipe)}
    for key, value in given.items():
        option = key.replace("_", "-")
        if key not in known:
            raise InputError(f"the recipe {name} has no setting --{option}. Leave it out.")
        if key in LIMITS:
            lowest, highest = LIMITS[key]
            if not lowest <= value <= highest:
                raise InputError(f"--{option} cannot be {value}. Give {lowest} to {highest}.")

    recipe = simulator.recipe(**given)
    return Simulation(config=write_recipe(recipe, folder, file_format, track), runs=recipe.runs)
