"""The build folder: what is in it, and keeping it consistent."""

import hashlib
import json
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from filelock import FileLock

from crankwise.codegen.emit.firmware import generated_for
from crankwise.codegen.errors import InputError
from crankwise.codegen.files import write_files
from crankwise.codegen.program import Program
from crankwise.project.campaign import Campaign
from crankwise.project.documents import Document, json_text

CHECKS = ("verify", "timing", "memory", "baseline")
"""The parts of the summary that the steps after training add."""


class Outputs:
    def __init__(self, campaign: Campaign) -> None:
        self._target = campaign.config.target
        self.folder = campaign.config.build
        self.labels = self.folder / "labels.csv"
        self.runs = self.folder / "runs.csv"
        self.curves = self.folder / "curves.csv"
        self.label_page = self.folder / "labels.html"
        self.imep_plot = self.folder / "imep_against_ca50.png"
        self.comparison = self.folder / "compare.csv"
        self.cache = self.folder / ".cache.zip"
        self.model = self.folder / "model.json"
        self.summary = self.folder / "summary.json"
        self.report = self.folder / "report.html"
        self.firmware = self.folder / "firmware"
        self.predictions = self.folder / "predictions.csv"
        self.evaluation = self.folder / "evaluation.json"
        self.calibration = self.folder / "calibration.json"
        self.explanation = self.folder / "explanation.png"

    def linked_a2l(self, name: str) -> Path:
        return self.folder / f"{name}.a2l"

    def remove_what_the_firmware_gave(self) -> None:
        """These files would pass for those of the new model or firmware."""
        for path in (self.report, self.predictions, self.evaluation, self.explanation):
            path.unlink(missing_ok=True)
        for path in self.folder.glob("*.a2l"):
            if generated_for(path):
                path.unlink()

    @contextmanager
    def exclusively(self) -> Iterator[None]:
        """Waits for any other command that writes the model or its firmware.

        A command that was killed holds no lock, but may have left drafts of its files.
        """
        self.folder.mkdir(parents=True, exist_ok=True)
        with FileLock(self.folder.absolute() / ".lock", is_singleton=True):
            drafts = [
                *self.firmware.rglob(".*.part"),
                *self.folder.glob(f".{self.model.name}.*.part"),
                *self.folder.glob(f"{self.cache.name}.*.part"),
            ]
            for draft in drafts:
                draft.unlink()
            yield

    def holds_firmware_of(self, program: Program) -> bool:
        header = self._header(program)
        model_id = f"0x{program.identifier:08X}"
        return header.is_file() and model_id in header.read_text("utf-8", "replace")

    def current_firmware(self, program: Program) -> Path:
        """The firmware's folder, provided that it was generated from this program."""
        if self.holds_firmware_of(program):
            return self.firmware
        header = self._header(program)
        problem = "does not exist"
        if header.is_file():
            problem = "was generated from another model, or with other settings for the ECU"
        raise InputError(f"{header} {problem}. Run `crankwise generate` first.")

    def _header(self, program: Program) -> Path:
        return self.firmware / f"{program.name}.h"

    def record(self, program: Program, checks: Document) -> Document:
        """Adds these checks to summary.json, and gives all of it.

        Earlier checks stay only if they were of the same files and the same target.
        """
        summary = training_summary(program)
        summary["firmware_digest"] = self._firmware_digest(program)
        earlier = self._stored_summary()
        if earlier.get("firmware_digest") == summary["firmware_digest"]:
            summary |= {key: earlier[key] for key in CHECKS if key in earlier}
        summary |= checks
        write_files({self.summary: json_text(summary)})
        return summary

    def _firmware_digest(self, program: Program) -> str:
        digest = hashlib.sha256(f"{program.identifier}{self._target.model_dump_json()}".encode())
        for path in sorted(self.firmware.glob("*.[ch]")):
            digest.update(path.read_bytes())
        return digest.hexdigest()[:16]

    def _stored_summary(self) -> Document:
        """Empty where it is absent or damaged, since it is about to be written anew."""
        try:
            stored = json.loads(self.summary.read_bytes())
        except (OSError, ValueError):
            return {}
        return stored if isinstance(stored, dict) else {}


def training_summary(program: Program) -> Document:
    """What summary.json holds straight after training."""
    summary = {
        "name": program.name,
        "classes": program.classes,
        **program.origin.get("results", {}),
    }
    return json.loads(json_text(summary))  # with lists for tuples, as a reader of the file gets it
