"""The build folder: what is in it, and whether it still follows from the config and the recordings."""

import hashlib
import json
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import polars as pl
from filelock import FileLock

from crankwise.cli.terminal import Document
from crankwise.codegen.errors import InputError
from crankwise.codegen.files import write_files
from crankwise.codegen.program import Program
from crankwise.trainer.config import Config
from crankwise.trainer.sources import config_digests, file_digest, recording_digests

CHECKS = ("verify", "timing", "memory", "baseline")


def csv_text(table: pl.DataFrame) -> str:
    """CSV in which no text is a formula to a spreadsheet."""
    text = pl.col(pl.String)
    formula = text.str.contains(r"^[=+\-@\t\r]") & ~text.str.contains(r"^[+\-]?\d+(\.\d+)?$")
    return table.with_columns(
        pl.when(formula).then(text.str.replace("^", "'")).otherwise(text)
    ).write_csv()


def json_text(document: Document) -> str:
    return json.dumps(document, indent=2, allow_nan=False) + "\n"


def _changed(before: dict[str, str], now: dict[str, str]) -> list[str]:
    return sorted(key for key in before.keys() | now.keys() if before.get(key) != now.get(key))


class Outputs:
    def __init__(self, config: Config) -> None:
        self.config = config
        self.labels = config.build / "labels.csv"
        self.model = config.build / "model.json"
        self.summary = config.build / "summary.json"
        self.report = config.build / "report.html"
        self.firmware = config.build / "firmware"

    @contextmanager
    def exclusively(self) -> Iterator[None]:
        """Waits for any other command that writes the model or its firmware. A killed one holds no lock."""
        self.config.build.mkdir(parents=True, exist_ok=True)
        with FileLock(self.config.build.absolute() / ".lock", is_singleton=True):
            for draft in [
                *self.firmware.rglob(".*.part"),
                *self.config.build.glob(".model.json.*.part"),
            ]:
                draft.unlink()
            yield

    def current_program(self, recordings_needed: bool = True) -> Program:
        """The trained program, provided that nothing it was trained from has changed since."""
        if not self.model.is_file():
            raise InputError(
                f"{self.model} does not exist. Run `crankwise train` first, or `crankwise build`."
            )
        program, config = Program.load(self.model), self.config
        changed = [
            f"{key} in {config.path}"
            for key in _changed(program.origin.get("config", {}), config_digests(config))
        ]
        trained = program.origin.get("recordings", {})
        if not changed and recordings_needed:
            changed = _changed(trained, recording_digests(config))
        elif not changed:
            # A model that was copied here without its recordings can still be used, and new ones may lie beside it.
            paths = {name: config.path.parent / name for name in trained}
            present = {name: file_digest(path) for name, path in paths.items() if path.is_file()}
            changed = _changed(trained, present) if present else []
        if changed:
            more = f" and {len(changed) - 1} more" if len(changed) > 1 else ""
            raise InputError(
                f"{self.model} is out of date: {changed[0]}{more} changed after it was trained. "
                "Run `crankwise build`, or `crankwise train` and the steps after it."
            )
        return program

    def current_firmware(self, program: Program) -> Path:
        header = self.firmware / f"{program.name}.h"
        if not header.is_file() or f"0x{program.identifier:08X}" not in header.read_text(
            "utf-8", "replace"
        ):
            state = "was generated from another model" if header.is_file() else "does not exist"
            raise InputError(f"{header} {state}. Run `crankwise generate` first.")
        return self.firmware

    def fresh_summary(self, program: Program) -> Document:
        return {
            "name": program.name,
            "classes": list(program.classes),
            **program.origin.get("results", {}),
        }

    def record(self, program: Program, checks: Document) -> Document:
        """Add these checks to the summary. Earlier ones stay only if they were of the same files and target."""
        digest = hashlib.sha256(
            f"{program.identifier}{self.config.target.model_dump_json()}".encode()
        )
        for path in sorted(self.firmware.glob("*.[ch]")):
            digest.update(path.read_bytes())
        summary = self.fresh_summary(program) | {"firmware_digest": digest.hexdigest()[:16]}
        try:
            earlier = json.loads(self.summary.read_bytes())
            same = earlier["firmware_digest"] == summary["firmware_digest"]
        except (OSError, ValueError, KeyError, TypeError):
            same = False
        summary |= {key: earlier[key] for key in CHECKS if same and key in earlier} | checks
        write_files({self.summary: json_text(summary)})
        return summary
