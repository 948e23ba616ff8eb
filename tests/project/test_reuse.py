"""A build gives the same model from the cache, and on a Dask cluster."""

from zipfile import ZipFile

import joblib
import numpy as np
import pytest

from crankwise.project import Project, steps
from crankwise.trainer.campaign.archive import Archive
from crankwise.trainer.sources import Source
from support import edit


@pytest.fixture
def quick(tmp_path, monkeypatch):
    monkeypatch.setattr(steps, "fits_budgets", lambda *_: True)  # which would compile each model
    config = Project.simulate("hcci", tmp_path, runs=10, cycles=6).config
    edit(config, '"phasing"', '"statistics"')
    edit(config, '"mlp"', '"lda"')
    edit(config, "[12, 20]", "[5, 8]")
    edit(config, "[target]", "[firmware]\nchecks = false\n[target]")
    return tmp_path


def trained_model(folder, jobs=1):
    return Project.open(folder).train(jobs=jobs).model_file.read_text()


def test_another_model_reuses_the_labels_and_other_recordings_do_not(quick, monkeypatch):
    trained_model(quick)
    edit(quick / "crankwise.toml", '"lda"', '"ridge"')
    edit(quick / "crankwise.toml", "clock_mhz = 80", "clock_mhz = 160")
    with monkeypatch.context() as patch:
        patch.setattr(Source, "open", lambda *_: pytest.fail("a recording was read again"))
        warm = trained_model(quick)
    warm_labels = (quick / "build/labels.csv").read_text()

    (quick / "build/.cache.zip").write_bytes(b"damaged")
    assert trained_model(quick) == warm
    assert (quick / "build/labels.csv").read_text() == warm_labels

    channels = dict(np.load(quick / "runs/run_001.npz"))
    np.savez(quick / "runs/run_001.npz", **channels | {"pressure": 1.05 * channels["pressure"]})
    trained_model(quick)
    assert (quick / "build/labels.csv").read_text() != warm_labels


@pytest.mark.parametrize("name", ["subprocess:Popen", "crankwise.trainer.sources:Path"])
def test_an_archive_makes_nothing_but_our_data_classes(tmp_path, name):
    with ZipFile(tmp_path / "cache.zip", "w") as file:
        file.writestr("key", f'["dataclass", "{name}", ["dict", []]]')
        with pytest.raises(ValueError, match="none of our data classes"):
            Archive(file).get("key")


def test_a_dask_cluster_gives_the_same_model(quick):
    distributed = pytest.importorskip("distributed")
    edit(quick / "crankwise.toml", '"lda"', '"svm"\n[tuning]\nmethod = "random"\ntrials = 2')
    edit(quick / "crankwise.toml", "trials = 2", "trials = 2\nfolds = 3")
    alone = trained_model(quick)
    (quick / "build/.cache.zip").unlink()

    cluster = {"n_workers": 1, "threads_per_worker": 2, "host": "127.0.0.1"}
    with distributed.Client(**cluster, dashboard_address=None) as client:
        with joblib.parallel_config(backend="dask"):
            assert trained_model(quick, jobs=2) == alone
        (tasks_done,) = client.run(lambda dask_worker: dask_worker.state.executed_count).values()
    assert tasks_done > 0
