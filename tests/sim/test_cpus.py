"""Every CPU gives the same bits, from the plain kernels and from the tuned ones."""

import math

import numpy as np
import pytest

from crankwise.codegen import Program
from crankwise.sim.equivalence import Batch, verify_batches
from crankwise.sim.targets.compiler import FirmwareFault
from crankwise.sim.targets.cpus import CPUS
from crankwise.sim.targets.ecu import Ecu
from crankwise.sim.timing import measure
from support import as_inputs, assert_equivalent, edit, front_program, make_front, make_signal

# PowerPC has no tuned kernels, so its two builds would be the same code.
BUILDS = [(cpu, False) for cpu in CPUS] + [(cpu, True) for cpu in CPUS if cpu != "powerpc-e500"]
HANG = 'for (;;) { __asm__ volatile(""); }'
START_OF_FEED = "    if ((state->phase == FRONT_RECEIVING) && (count >"


@pytest.mark.parametrize(("cpu", "plain"), BUILDS)
def test_the_main_job(cpu, plain, built_study, tmp_path):
    counts = np.random.default_rng(0).integers(-300, 300, (3, 7200))
    assert_equivalent(
        Program.load(built_study / "build/model.json"), as_inputs(counts), tmp_path, cpu, plain
    )


def test_an_unaligned_load_is_a_fault_where_silicon_would_fault(tmp_path):
    program = front_program(make_front(make_signal(64)))
    program.save(tmp_path)
    unaligned_load = "    (void)*(const volatile int32_t *)block;\n"
    edit(tmp_path / "front.c", START_OF_FEED, unaligned_load + START_OF_FEED)
    batch = Batch(["silence"], as_inputs(np.zeros((1, 64))))
    assert verify_batches(program, tmp_path, [batch], "cortex-m0plus").fault
    assert "unaligned" in verify_batches(program, tmp_path, [batch], "rv32imc").fault
    assert verify_batches(program, tmp_path, [batch], "cortex-m4").mismatches == 0


@pytest.mark.parametrize(
    ("statement", "complaint"),
    [
        (HANG, "does not finish"),
        ("*(volatile int16_t *)block = 0;", "crashes"),
        ("*(volatile int16_t *)0x10000 = 0;", "crashes"),
        ("(void)*(const volatile int16_t *)&block[0x8000];", "crashes"),
    ],
)
def test_a_hang_or_a_stray_access_is_a_fault(statement, complaint, tmp_path, monkeypatch):
    program = front_program(make_front(make_signal(64)))
    program.save(tmp_path)
    edit(tmp_path / "front.c", START_OF_FEED, f"if (count > 0u) {{ {statement} }}\n{START_OF_FEED}")
    ecu = Ecu(program, tmp_path, CPUS["cortex-m4"])
    monkeypatch.setattr("crankwise.sim.targets.emulator.TIME_LIMIT_S", 0.2)
    with pytest.raises(FirmwareFault, match=complaint):
        ecu.run(as_inputs(np.zeros((1, 64))))


def test_a_traced_hang_is_stopped_before_it_fills_the_memory(tmp_path, monkeypatch):
    program = front_program(make_front(make_signal(64)))
    program.save(tmp_path)
    edit(tmp_path / "front.c", START_OF_FEED, f"if (count > 0u) {{ {HANG} }}\n{START_OF_FEED}")
    monkeypatch.setattr("crankwise.sim.targets.recorder.MOST_EVENTS", 1_000_000)
    monkeypatch.setattr("crankwise.sim.targets.emulator.TIME_LIMIT_S", math.inf)
    with pytest.raises(FirmwareFault, match="does not finish"):
        measure(program, tmp_path, as_inputs(np.zeros((1, 64))), "cortex-m4")
