"""Our own data classes in a zip of JSON and arrays. Unlike a pickle, opening one runs no code."""

import dataclasses
import importlib
import io
import json
from dataclasses import dataclass
from typing import Any
from zipfile import ZipFile, ZipInfo

import numpy as np
import polars as pl
from pydantic import BaseModel

OUR_MODULES = ("crankwise.trainer.", "crankwise.codegen.")


@dataclass(frozen=True)
class Archive:
    """It holds numbers, text, lists, tuples, dicts, arrays, tables, and classes made of those."""

    file: ZipFile

    def put(self, name: str, value: Any) -> None:
        self._write(name, json.dumps(self._described(value)).encode())

    def get(self, name: str) -> Any:
        return self._rebuilt(json.loads(self.file.read(name)))

    def _write(self, name: str, content: bytes) -> None:
        self.file.writestr(ZipInfo(name), content)  # with no date, so that builds are identical

    def _stored_apart(self, content: io.BytesIO) -> str:
        name = str(len(self.file.filelist))
        self._write(name, content.getvalue())
        return name

    def _described(self, value: Any) -> Any:
        """A plain value as it is, and any other as a list of its kind and its parts."""
        content = io.BytesIO()
        match value:
            case np.ndarray() | np.generic():
                np.save(content, value, allow_pickle=False)
                return ["array", self._stored_apart(content)]
            case None | bool() | int() | float() | str():
                return value
            case pl.DataFrame():
                value.write_ipc(content)
                return ["table", self._stored_apart(content)]
            case list() | tuple():
                return [type(value).__name__, [self._described(item) for item in value]]
            case dict():
                return ["dict", [self._described(pair) for pair in value.items()]]
            case BaseModel():
                return ["model", _class_name(value), value.model_dump(mode="json")]
        fields = {field.name: getattr(value, field.name) for field in dataclasses.fields(value)}
        return ["dataclass", _class_name(value), self._described(fields)]

    def _rebuilt(self, description: Any) -> Any:
        match description:
            case ["array", name]:
                return np.load(io.BytesIO(self.file.read(name)), allow_pickle=False)[()]
            case ["table", name]:
                return pl.read_ipc(self.file.read(name))
            case ["list", items]:
                return [self._rebuilt(item) for item in items]
            case ["tuple", items]:
                return tuple(self._rebuilt(item) for item in items)
            case ["dict", pairs]:
                return dict(self._rebuilt(pair) for pair in pairs)
            case ["model", name, fields]:
                return _class_named(name).model_validate(fields)
            case ["dataclass", name, fields]:
                return _class_named(name)(**self._rebuilt(fields))
            case list():
                raise ValueError(f"an archive cannot hold a {description[0]}")
        return description


def _class_name(value: Any) -> str:
    return f"{type(value).__module__}:{type(value).__name__}"


def _class_named(name: str) -> Any:
    module, _, class_name = name.partition(":")
    if module.startswith(OUR_MODULES):
        kind = getattr(importlib.import_module(module), class_name)
        is_data = dataclasses.is_dataclass(kind) or issubclass(kind, BaseModel)
        if is_data and kind.__module__ == module:
            return kind
    raise ValueError(f"{name} is none of our data classes")
