"""`simulate`: the recipes by name."""

from dataclasses import fields
from pathlib import Path
from typing import Any

from crankwise.cli.terminal import Document, track
from crankwise.codegen.errors import InputError, suggestion
from crankwise.sim.engines.production import Production
from crankwise.sim.engines.recipe import FORMATS, write_recipe

RECIPES: dict[str, Any] = {"hcci": Production}


def simulate(name: str, folder: Path, form: str, **settings: Any) -> Document:
    if name.lower() not in RECIPES:
        raise InputError(f"there is no recipe {name!r}. {suggestion(name, RECIPES)}")
    if form not in FORMATS:
        raise InputError(f"--format cannot be {form!r}. {suggestion(form, FORMATS)}")
    kind, given = RECIPES[name.lower()], {key: value for key, value in settings.items() if value is not None}
    for key in given.keys() - {field.name for field in fields(kind)}:
        raise InputError(f"the recipe {name} has no setting --{key.replace('_', '-')}. Leave it out.")
    recipe = kind(**given)
    return {"config": str(write_recipe(recipe, folder, form, track)), "runs": recipe.runs}
