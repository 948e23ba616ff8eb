"""Trains a model on integer features, lowers it, and scores the integer program on what it never saw."""

from dataclasses import dataclass

import numpy as np

from crankwise.codegen.graph import FEATURES
from crankwise.codegen.program import Program
from crankwise.trainer.config import Config
from crankwise.trainer.dataset import Dataset, load_dataset, records
from crankwise.trainer.features import front_end
from crankwise.trainer.labels import Track, uncertain_cycles, untracked
from crankwise.trainer.models import fit_model, lower_fitted, make_model
from crankwise.trainer.scores import scores
from crankwise.trainer.sources import config_digests, recording_digests


@dataclass(frozen=True)
class Trained:
    program: Program
    dataset: Dataset


def train(config: Config, track: Track = untracked) -> Trained:
    make_model(config)  # so that a mistake in [model] shows before the recordings are read
    digests = recording_digests(config)
    data = load_dataset(config, track)
    sources, front = data.labelled.sources, front_end(config, data.signal)
    runs = track(records(config, data.signal), "Computing features", len(sources))
    features = np.concatenate([front.compute(inputs) for _, inputs in runs])
    for _ in track([config.model.kind], "Training", 1):
        model = fit_model(config, features[data.train], data.truth[data.train])
        learnt = np.unique(data.truth[data.train])
        lowered = lower_fitted(config, model, features[data.train], learnt)
    program = Program(
        name=config.name,
        classes=tuple(data.classes),
        signal=data.signal,
        features=front.features,
        front=front.stages,
        model=lowered.stages,
        outputs=lowered.outputs,
    )
    verdicts = program.run({FEATURES: features})["class_index"]
    table = data.labelled.table
    results = {
        "simulated": config.data.simulated,
        "model": {
            "kind": config.model.kind,
            "backend": config.model.backend,
            "features": [feature.name for feature in front.features],
            "word_bits": lowered.bits,
            "agreement_with_float": float((learnt[model.predict(features.astype(float))] == verdicts).mean()),
        },
        "train": {"cycles": int(data.train.sum()), "runs": len(set(data.runs[data.train]))},
        "test": {
            "held_out": data.held_out,
            "files": table["file"].filter(data.test).unique(maintain_order=True).to_list(),
            **scores(data.truth[data.test], verdicts[data.test], data.classes),
        },
        "uncertain_labels": uncertain_cycles(config, table),
        "notes": data.notes,
    }
    origin = {
        "config": config_digests(config),
        "recordings": digests,
        "highest_rpm": table["rpm"].max(),
        "templates": data.labelled.templates,
        "results": results,
    }
    return Trained(program.model_copy(update={"origin": origin}), data)
