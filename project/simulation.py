"""`simulate`: the recipes by name."""

from dataclasses import fields
from pathlib import Path
from typing import Any

from crankwise.cli.terminal import Document, track
from crankwise.codegen.errors import InputError, suggestion
from crankwise.sim.engines.cutoff import CylinderCutoff
from crankwise.sim.engines.production import Production
from crankwise.sim.engines.rail import RailPressure
from crankwise.sim.engines.recipe import write_recipe
from crankwise.sim.engines.sound import EngineAudio

RECIPES: dict[str, tuple[Any, list[str]]] = {
    "hcci": (Production, ["npz", "csv"]),
    "cylinder-cutoff": (CylinderCutoff, ["npz", "csv"]),
    "rail-pressure": (RailPressure, ["npz", "csv"]),
    "engine-audio": (EngineAudio, ["wav"]),
}
"""With their file formats, the default first."""


def simulate(name: str, folder: Path, form: str | None, **settings: Any) -> Document:
    if (key := name.lower().replace("_", "-")) not in RECIPES:
        raise InputError(f"there is no recipe {name!r}. {suggestion(name, RECIPES)}")
    (kind, forms), given = (
        RECIPES[key],
        {key: value for key, value in settings.items() if value is not None},
    )
    if (form := (form or forms[0]).lower()) not in forms:
        raise InputError(f"--format cannot be {form!r}. {suggestion(form, forms)}")
    for key in given.keys() - {field.name for field in fields(kind)}:
        raise InputError(
            f"the recipe {name} has no setting --{key.replace('_', '-')}. Leave it out."
        )
    recipe = kind(**given)
    return {"config": str(write_recipe(recipe, folder, form, track)), "runs": recipe.runs}
