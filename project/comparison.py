"""`compare`: models and feature sets side by side, as integer C, on unseen runs and on the papers' random splits."""

from collections.abc import Iterator
from itertools import product
from pathlib import PurePosixPath
from typing import Any

import numpy as np
import polars as pl
from joblib import Parallel, delayed
from sklearn.model_selection import train_test_split

from crankwise.codegen.emit.firmware import estimated_flash_bytes
from crankwise.codegen.errors import InputError
from crankwise.codegen.files import write_files
from crankwise.codegen.program import Program
from crankwise.project.budgets import overruns, rough_figures
from crankwise.project.campaign import Campaign
from crankwise.project.documents import Document, csv_text, data_frame
from crankwise.project.results import Comparison
from crankwise.trainer.config import Config, SettingError
from crankwise.trainer.learning.papers import RIVALS
from crankwise.trainer.learning.split import hold_out
from crankwise.trainer.progress import untracked
from crankwise.trainer.study import Study
from crankwise.trainer.training import check_model, open_study, train_on


def _rivals(config: Config) -> Iterator[tuple[str, Config]]:
    """Each model with each set and selector. One that brings its own features comes once."""
    settings, seen = config.compare, []
    for sets, selector, rival in product(
        settings.sets or [config.features.set],
        settings.selectors or [config.features.select],
        settings.models or RIVALS[settings.paper],
    ):
        own = config.changed(
            features={"set": sets, "select": selector},
            model={"kind": rival.kind, "parameters": rival.parameters},
        )
        own = own.model_copy(update={"features": rival.features}) if rival.features else own
        own = own.changed(features={"select": "none"}) if own.features.keeps_samples else own
        if (rival.name, own) not in seen:
            seen.append((rival.name, own))
            yield rival.name or rival.kind, own


def _groups(config: Config, study: Study) -> Iterator[tuple[str, Study]]:
    if not config.compare.by_folder:
        yield "", study
        return
    data = study.data
    folders = np.array(
        [str(PurePosixPath(source.name).parent) for source in data.labelled.sources]
    )[data.runs]
    for folder in dict.fromkeys(folders.tolist()):
        own = (data.train | data.test) & (folders == folder)
        test = own & data.test
        if not config.data.test_files:
            test[own] = hold_out(
                data.runs[own], data.truth[own], config.training.test_share, config.training.seed
            ).test
        yield folder, study.with_split(own & ~test, test)


def _at_random(study: Study, share: float) -> Study:
    """As the papers split: cycle by cycle, by class, whatever their run."""
    rows, test = (
        np.flatnonzero(study.data.train | study.data.test),
        np.zeros(len(study.data.test), dtype=bool),
    )
    classes = study.data.truth[rows]
    strata = classes if np.unique(classes, return_counts=True)[1].min() > 1 else None
    test[
        train_test_split(
            rows, test_size=share, stratify=strata, random_state=study.config.training.seed
        )[1]
    ] = True
    return study.with_split(
        (study.data.train | study.data.test) & ~test, test, np.arange(len(test))
    )


def _scored(study: Study, config: Config, chosen: dict[str, Config]) -> tuple[Document, Program]:
    check_model(config)
    key = config.features.model_dump_json()
    chosen[key] = chosen.get(key) or study.choose_features(
        config.changed(model={"kind": "auto", "parameters": {}})
    )
    config = config.model_copy(update={"features": chosen[key].features})
    trained = train_on(study, config)
    splits = (_at_random(study, share) for share in config.compare.random_shares)
    return {
        "parameters": trained.config.model.parameters,
        "test": trained.scores(study.data.test),
        "train": trained.scores(study.data.train),
        "random": [train_on(split, config).scores(split.data.test) for split in splits],
        "agreement_with_float": trained.agreement(),
    }, trained.program.model_copy(
        update={"origin": {"highest_rpm": study.data.labelled.table["rpm"].max()}}
    )


def _refused(config: Config, refusal: InputError) -> Document:
    remark = str(refusal).removeprefix(f"{config.path}: ")
    return {"random": [None] * len(config.compare.random_shares), "remark": remark}


def _with_costs(config: Config, scores: Document, program: Program) -> Document:
    try:
        figures = rough_figures(config, program)
    except InputError as refusal:
        return _refused(config, refusal)
    fits = figures is not None and not overruns(config, figures)
    return scores | {
        "instructions": figures and figures["timing"]["instructions_max"],
        "flash_bytes": figures["memory"]["flash_bytes"]
        if figures
        else estimated_flash_bytes(program),
        "ram_bytes": figures and figures["memory"]["ram_bytes"],
        "share_of_cycle": figures and figures["timing"]["share_of_cycle"],
        "fits": fits,
        "remark": "" if fits else "too big for the target",
    }


def _flat(row: Document, shares: list[float]) -> dict[str, Any]:
    flat = {key: row.get(key) for key in ("group", "name", "kind", "features")}
    scores = {"train": row.get("train"), "test": row.get("test")} | {
        f"random_{s:g}": r for s, r in zip(shares, row["random"], strict=True)
    }
    for split, found in scores.items():
        flat |= {
            f"{split}_{key}": found[key]
            for key in ("accuracy", "macro_f1", "total_cost", "ca50_rms_deg")
            if found
        }
        flat |= {f"{split}_f1_{name}": f1 for name, f1 in (found["f1"] if found else {}).items()}
    return flat | {
        key: row.get(key) for key in ("instructions", "flash_bytes", "ram_bytes", "fits", "remark")
    }


def compare(campaign: Campaign, jobs: int) -> Comparison:
    config = campaign.config
    track = campaign.track
    rivals, shares = list(_rivals(config)), config.compare.random_shares
    for _, rival in rivals if config.compare.models else []:
        check_model(rival)
    whole, scored = open_study(config, track, jobs), {}
    rows: list[Document] = []
    whole.track = untracked
    for group, study in _groups(config, whole):
        chosen: dict[str, Config] = {}
        for name, rival in track(rivals, f"Comparing {PurePosixPath(group).name}", len(rivals)):
            features = " + ".join(rival.features.set) + f", {rival.features.select}" * (
                rival.features.select != "none"
            )
            row = {"group": group, "name": name, "kind": rival.model.kind, "features": features}
            try:
                scored[len(rows)] = _scored(study, rival, chosen)
            except InputError as refusal:
                row |= _refused(config, refusal)
            rows.append(row)
    measured = Parallel(jobs, return_as="generator")(
        delayed(_with_costs)(config, *own) for own in scored.values()
    )
    for number, own in zip(scored, track(measured, "Measuring", len(scored)), strict=True):
        rows[number] |= own
    if not any("test" in row for row in rows):
        raise SettingError(rows[0]["remark"])
    path = config.build / "compare.csv"
    table = pl.DataFrame([_flat(row, shares) for row in rows], infer_schema_length=None)
    write_files({path: csv_text(table)})
    about = {
        "name": config.name,
        "simulated": config.data.simulated,
        "held_out": whole.data.held_out,
    }
    return Comparison.model_validate(
        about | {"random_shares": shares, "rows": rows, "table": path, "frame": data_frame(table)}
    )
