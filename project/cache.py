"""Keeps a build's labels, records and features, so that the next one need not read the recordings.

They are keyed by all that they follow from, so a build from the cache gives the same model.json.
"""

import hashlib
import os
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, Self
from zipfile import BadZipFile, ZipFile

import numpy as np
import polars as pl
import scipy

from crankwise import codegen, trainer
from crankwise.project.campaign import Campaign
from crankwise.project.outputs import Outputs
from crankwise.trainer.campaign.archive import Archive
from crankwise.trainer.campaign.dataset import Dataset
from crankwise.trainer.campaign.feature_cache import FeatureCache
from crankwise.trainer.campaign.record_store import RecordStore
from crankwise.trainer.sources import Source
from crankwise.trainer.targets.quantity import DECLARED_TARGETS

# The parts of the plans that `load_dataset` reads.
SHAPE_THE_DATASET: dict[str, Any] = {
    "labelling": True,
    "acquisition": True,
    "features": True,
    "checks": True,
    "counts_at_zero": True,
    "model": {"estimates", "needs_classes"},
    "training": {"seed", "test_share"},
}


@dataclass(frozen=True)
class Cache:
    path: Path
    key: str | None
    """None where the user's own code takes part, since we cannot tell whether it has changed."""
    sources: list[Source]

    @classmethod
    def of(cls, campaign: Campaign, digests: Mapping[str, str]) -> Self:
        """`digests` are those of the recordings and of the label table."""
        key = None
        if not _uses_other_code(campaign):
            parts = [
                campaign.plans.model_dump_json(include=SHAPE_THE_DATASET),
                list(digests.items()),
                [source.held_out for source in campaign.sources],
                [library.__version__ for library in (np, pl, scipy)],
                _our_code_digest(),
            ]
            key = hashlib.sha256(repr(parts).encode()).hexdigest()
        return cls(Outputs(campaign).cache, key, campaign.sources)

    def load(self) -> FeatureCache | None:
        """None where the file is absent, damaged, or of other recordings or settings."""
        try:
            with ZipFile(self.path) as file:
                archive = Archive(file)
                if archive.get("key") != self.key:
                    return None
                records = RecordStore()
                for number in range(len(self.sources)):
                    records.append(*archive.get(f"run {number}"))
                fields = archive.get("dataset")
                outputs = archive.get("outputs")
        except (OSError, BadZipFile, KeyError, ValueError):
            return None
        fields["labelled"] = replace(fields["labelled"], sources=self.sources)
        return FeatureCache(Dataset(**fields, records=records), outputs)

    def save(self, features: FeatureCache) -> None:
        """A full disk costs only the cache."""
        if self.key is None:
            return
        data = features.data
        draft = self.path.with_name(f"{self.path.name}.{os.getpid()}.part")
        with suppress(OSError):
            with ZipFile(draft, "w") as file:
                archive = Archive(file)
                archive.put("key", self.key)
                for number, run in enumerate(data.records):
                    archive.put(f"run {number}", (run.name, run.records, run.pressure))
                labelled = replace(data.labelled, sources=[])
                fields = vars(data) | {"labelled": labelled}
                del fields["records"]
                archive.put("dataset", fields)
                archive.put("outputs", features.outputs)
            draft.replace(self.path)
        draft.unlink(missing_ok=True)


def _uses_other_code(campaign: Campaign) -> bool:
    plans = campaign.plans
    kinds: list[type] = [type(feature_set) for feature_set in plans.features.feature_sets]
    kinds += [DECLARED_TARGETS[name] for name in plans.model.estimates if name in DECLARED_TARGETS]
    return any(not kind.__module__.startswith("crankwise.") for kind in kinds)


def _our_code_digest() -> str:
    """The version number would miss an installation from git."""
    digest = hashlib.sha256()
    for package in (codegen, trainer):
        for path in sorted(Path(package.__path__[0]).rglob("*.py")):
            digest.update(path.read_bytes())
    return digest.hexdigest()
