"""A feature set and a target from outside the package, each in one place, end as verified C."""

from typing import ClassVar

import numpy as np
import pytest

from crankwise.codegen.stages.records import Segments
from crankwise.project import Project
from crankwise.trainer.features import FeatureSet, feature
from crankwise.trainer.labelling.columns import CENTIDEG, Column
from crankwise.trainer.targets import QuantityTarget
from support import crankwise, edit


class Loudness(FeatureSet):
    """How loud each part of the record is."""

    name: ClassVar[str] = "toy_loudness"
    default_estimates = ("toy_delay",)

    parts: int = 24

    def needs_only_the_window(self, window_is_stated):
        return True

    def channel_features(self, channel):
        length = channel.samples // self.parts
        segments = channel.add(
            Segments,
            "loudness",
            channel.adc,
            start=0,
            length=length,
            count=self.parts,
            envelopes=True,
        )
        shares, _ = channel.over_level(segments, fraction=11, furthest=8)
        return [feature(shares, column, f"share_{column}") for column in range(2 * self.parts)]


class IgnitionDelay(QuantityTarget):
    declared = Column("toy_delay", "Delay", "from a spark at -20° to CA10", "delay", CENTIDEG)

    def values(self, table):
        return table["ca10"].to_numpy() + 20


def test_a_toy_feature_set_and_a_toy_target_build_verified_firmware(tmp_path):
    crankwise("simulate", "hcci", tmp_path, "--runs", 16, "--cycles", 10)
    config = tmp_path / "crankwise.toml"
    edit(config, '"phasing"', '"toy_loudness"\nparts = 20')
    edit(config, 'classes = ["normal", "late", "very_late"]\nca50_limits_deg = [12, 20]', "")
    edit(config, 'kind = "mlp"', 'kind = "svm"\n[report]\nablation = false')

    project = Project.open(config)
    built = project.build(jobs=2)  # its workers have never imported this file
    assert built.summary["verify"]["mismatches"] == 0
    assert len(built.summary["model"]["features"]) == 40
    test = built.summary["test"]
    assert test["rms"]["toy_delay"] < test["rms_of_mean"]["toy_delay"]
    header = (tmp_path / "build/firmware/hcci.h").read_text()
    assert "int16_t delay_centideg;" in header and "int16_t delay_sd_centideg;" in header

    run = tmp_path / test["files"][0]
    labels = project.label(jobs=1).query(f"file == '{test['files'][0]}'")
    predicted = project.predict([run])["toy_delay"].to_numpy()
    assert np.nanmean(predicted) == pytest.approx(labels["ca10"].mean() + 20, abs=1.5)

    edit(config, "parts = 20", 'parts = "many"')
    with pytest.raises(ValueError, match=r"\[features\] parts cannot be 'many'"):
        project.generate()
