"""Reads a config, and says in the user's words what is wrong with it."""

import re
import tomllib
import unicodedata
from collections.abc import Mapping
from pathlib import Path
from typing import Any, get_args

from pydantic import BaseModel, ValidationError
from pydantic_core import ErrorDetails

from crankwise.codegen.errors import InputError, suggestion
from crankwise.trainer.config.file import Config
from crankwise.trainer.config.section import Section, SettingError, explain_value

CONFIG_FILE = "crankwise.toml"
ESCAPED = re.compile(r"[\b\t\n\f\r]")
"""What TOML makes of a backslash before b, t, n, f or r, as in a Windows path."""


def load_config(path: Path) -> Config:
    """From a crankwise.toml, or its folder."""
    if path.is_dir():
        path = path / CONFIG_FILE
    if not path.is_file():
        raise InputError(
            f"{path} does not exist. Name a config file, or try `crankwise demo` for an example."
        )
    try:
        text = path.read_text(encoding="utf-8-sig")
    except UnicodeDecodeError:
        raise InputError(f"{path} is not UTF-8 text. Save it as UTF-8.") from None
    try:
        return config_of(tomllib.loads(text), path)
    except tomllib.TOMLDecodeError as error:
        advice = _toml_advice(text, error)
        raise InputError(f"{path} is not valid TOML: {error}. {advice}") from None
    except SettingError as error:
        raise InputError(f"{path}: {error}") from None


def config_of(settings: Mapping[str, Any], path: Path) -> Config:
    """From the sections of a crankwise.toml. Its paths count from the folder of `path`."""
    try:
        config = Config.model_validate(settings)
    except ValidationError as error:
        # A misspelt key is also a missing one, and the spelling is the better clue.
        problem = min(error.errors(), key=lambda problem: problem["type"] != "extra_forbidden")
        raise SettingError(_explanation(problem)) from None
    for name in _sections():
        _refuse_misread_values(name, settings.get(name, {}), getattr(config, name))
    config._path = path
    return config


def sections_with(key: str) -> list[str]:
    """The names of the sections that have this key."""
    return [name for name, section in _sections().items() if key in _keys(section)]


def _toml_advice(text: str, error: tomllib.TOMLDecodeError) -> str:
    place = re.search(r"at line (\d+), column (\d+)", str(error))
    if place:
        line = text.split("\n")[int(place[1]) - 1]
        character = line[int(place[2]) - 1 :][:1]
        if not character.isascii():  # a curly quote or a no-break space looks right on the screen
            name = unicodedata.name(character, "special character").lower()
            return f"There stands a {name}. Type it again in a plain text editor."
    return "Text needs quotes, paths need / in place of \\, and decimals need a point."


def _refuse_misread_values(name: str, written: Mapping[str, Any], section: Section) -> None:
    """Values that pass their types, and are still not what anyone meant."""
    understood = section.model_dump(by_alias=True)
    for key, value in written.items():
        items = value if isinstance(value, list | tuple) else [value]
        if any(isinstance(item, str) and ESCAPED.search(item) for item in items):
            raise SettingError(
                f"[{name}] {key}: between double quotes, a backslash and a letter make a control "
                "character. Use single quotes, or / in a path."
            )
        if isinstance(value, bool) and type(understood.get(key)) in (int, float):
            raise SettingError(f"[{name}] {key} cannot be {str(value).lower()}. Give a number.")


def _sections() -> dict[str, type[BaseModel]]:
    sections: dict[str, type[BaseModel]] = {}
    for name, field in Config.model_fields.items():
        kind = (get_args(field.annotation) or [field.annotation])[0]
        if isinstance(kind, type) and issubclass(kind, Section):
            sections[name] = kind
    return sections


def _keys(section: type[BaseModel]) -> list[str]:
    return [field.alias or key for key, field in section.model_fields.items()]


def _explanation(problem: ErrorDetails) -> str:
    keys = [str(part) for part in problem["loc"]]
    section = keys.pop(0) if keys and keys[0] in _sections() else ""
    where = " ".join(keys[:1])
    if section:
        where = f"[{section}] {where}".rstrip()

    if problem["type"] == "extra_forbidden" and len(keys) > 1:
        return f"{where} has the unknown key {keys[-1]!r}. Check its spelling."
    if problem["type"] == "extra_forbidden":
        return f"{where} is an unknown key. {_advice_on_unknown(keys[0], section)}"
    if problem["type"] == "missing" and len(keys) <= 1:
        return f"{where} is missing. Add it."
    return explain_value(where, problem)


def _advice_on_unknown(key: str, section: str) -> str:
    homes = sections_with(key)
    if homes:
        return f"It belongs under [{homes[0]}]."
    if key == "name":
        return "It belongs above the first section."
    return suggestion(key, _keys(_sections().get(section, Config)))
