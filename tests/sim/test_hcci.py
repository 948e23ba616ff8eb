import numpy as np
import pytest

from crankwise.sim.engines import cylinder
from crankwise.sim.engines.hcci import Hcci
from support import crankwise, edit


@pytest.fixture(scope="module")
def runs():
    return list(Hcci(runs=30, cycles=4).simulate())


def test_the_engine_is_the_studys():
    assert pytest.approx(500e-6, rel=0.005) == cylinder.SWEPT
    assert cylinder.volume(180) / cylinder.volume(0) == pytest.approx(11.5)


def test_the_campaign_covers_the_studys_envelope(runs):
    rpm, imep = (np.concatenate([run.truth[key] for run in runs]) for key in ("rpm", "imep_bar"))
    assert 917 <= rpm.min() < 925 and 2280 < rpm.max() <= 2293
    assert 1.2 < imep.min() < 2 and 4 < imep.max() < 5.2


def test_trapped_gas_is_recompressed(runs):
    pressure = runs[0].channels["pressure [bar]"][:7200]
    assert pressure[:20].mean() - pressure[1700:1900].mean() > 5


def test_resonances_stay_at_their_frequency_whatever_the_speed(runs):
    for run in runs:
        vibration = run.channels["vibration [m/s^2]"]
        hertz = np.fft.rfftfreq(len(vibration), 1 / (60 * run.truth["rpm"].mean()))
        power = np.abs(np.fft.rfft(vibration)) ** 2
        assert power[abs(hertz - 2560) < 120].mean() > 2 * power[abs(hertz - 3200) < 120].mean()


def test_simulating_again_gives_the_same_files_and_keeps_the_users(tmp_path):
    crankwise("simulate", "hcci", tmp_path, "--runs", 2, "--cycles", 2)
    first = (tmp_path / "runs/run_001.npz").read_bytes()
    crankwise("simulate", "hcci", tmp_path, "--runs", 3, "--cycles", 2, "--seed", 1)
    assert (tmp_path / "runs/run_001.npz").read_bytes() != first
    (tmp_path / "runs/mine.npz").write_text("mine")
    edit(tmp_path / "crankwise.toml", "clock_mhz = 80", "clock_mhz = 48")
    crankwise("simulate", "hcci", tmp_path, "--runs", 2, "--cycles", 2)
    assert (tmp_path / "runs/run_001.npz").read_bytes() == first
    assert sorted(path.name for path in tmp_path.glob("runs/*")) == [
        "mine.npz",
        "run_001.npz",
        "run_002.npz",
    ]
    assert "clock_mhz = 48" in (tmp_path / "crankwise.toml").read_text()


def test_a_users_own_project_is_not_overwritten(tmp_path):
    (tmp_path / "crankwise.toml").write_text("mine")
    assert "was not simulated" in crankwise("simulate", "hcci", tmp_path, status=2).stderr
    assert (tmp_path / "crankwise.toml").read_text() == "mine"
