"""The firmware as a shared library on this machine, called through cffi."""

import sys
import tempfile
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

import cffi
import numpy as np

from crankwise.codegen.fixed import Ints
from crankwise.codegen.program import Program
from crankwise.sim.decoder_trace import DecoderTrace
from crankwise.sim.replay import Replay
from crankwise.sim.targets.compiler import compile_c
from crankwise.sim.targets.harness import harnessed
from crankwise.sim.targets.machine import UNWRITTEN, Machine

_FFI = cffi.FFI()
_FFI.cdef("""
    int32_t harness__init(void *trace, const void *words);
    int32_t harness__recalibrate(const void *words);
    void harness__edit_calibration(const void *words);
    void harness__give_ports(const void *words);
    int32_t harness__self_test(void);
    void harness__predict(const void *record, uint32_t rpm, const void *blocks, void *out);
    void harness__run(const void *record, uint32_t rpm, const void *blocks, void *out);
    void harness__stream(const void *record, uint32_t rpm, const void *blocks, void *out);
    void harness__read(const void *record, uint32_t rpm, const void *blocks, void *out);
    uint32_t harness__replay(const void *samples, uint32_t count, const void *calls, void *out);
    void harness__decode(const void *edges, uint32_t polls, const void *counts, void *out);
    int32_t harness__restore_wheel(const void *words);
    void harness__store_wheel(void *words);
""")


class StoredWheel(NamedTuple):
    """A `<name>_wheel`."""

    model_id: int
    turns: int
    corrections: np.ndarray


def _pointer(array: Any) -> Any:
    return _FFI.NULL if array is None else _FFI.from_buffer(array)


class Host(Machine):
    name = "host"

    def __init__(
        self, program: Program, firmware: Path, traced: bool = False, cc: list[str] | None = None
    ) -> None:
        super().__init__(program, traced)
        self._scratch = tempfile.TemporaryDirectory(prefix="crankwise-", ignore_cleanup_errors=True)
        scratch = Path(self._scratch.name)
        library = scratch / ("firmware.dll" if sys.platform == "win32" else "firmware.so")
        arguments = harnessed(program, firmware, scratch, traced, plain=False)
        if traced and not cc:
            # Optimising is most of the wait. What ships is the build without the trace.
            arguments.append("-O0")
        compile_c(["-shared", "-fPIC", "-fvisibility=hidden", *arguments], library, cc)
        self._library: Any = _FFI.dlopen(str(library))
        self._trace = np.zeros(sum(self.sizes) if traced else 0, dtype=np.int64)
        self._reported = np.zeros(self.buffer_words, dtype=np.int32)
        self.calibrate()

    def start(self, words: np.ndarray | None) -> int:
        return self._library.harness__init(_pointer(self._trace), _pointer(words))

    def hand_over(self, entry: str, words: np.ndarray | None) -> int:
        return getattr(self._library, f"harness__{entry}")(_pointer(words)) or 0

    def self_test(self) -> int:
        return self._library.harness__self_test()

    def play(self, replay: Replay) -> np.ndarray:
        verdicts = np.zeros((len(replay.calls), 2 + self.reported), dtype=np.int32)
        samples = _pointer(np.ascontiguousarray(replay.counts))
        calls = _pointer(np.ascontiguousarray(replay.calls))
        count = self._library.harness__replay(samples, len(replay.calls), calls, _pointer(verdicts))
        return verdicts[:count]

    def decoder_states(self, trace: DecoderTrace) -> np.ndarray:
        """In the form of `DecoderTrace.states`."""
        self.calibrate()
        states = np.zeros_like(trace.states)
        edges = _pointer(trace.edges)
        counts = _pointer(trace.edges_before_polls)
        self._library.harness__decode(edges, len(states), counts, _pointer(states))
        return states

    def restore_wheel(self, wheel: StoredWheel) -> int:
        return self.hand_over("restore_wheel", np.hstack(wheel).astype(np.int32))

    def stored_wheel(self, teeth: int) -> StoredWheel:
        words = np.zeros(2 + teeth, dtype=np.int32)
        self.hand_over("store_wheel", words)
        model_id = int(words[0]) % 2**32
        return StoredWheel(model_id, turns=int(words[1]), corrections=words[2:])

    def prepared(
        self, entry: str, record: np.ndarray, rpm: int = 0, blocks: Any = b""
    ) -> Callable[[], None]:
        """The bare call, for timing."""
        function = getattr(self._library, f"harness__{entry}")
        return partial(function, _pointer(record), rpm, _pointer(blocks), _pointer(self._reported))

    def call(
        self, entry: str, record: np.ndarray, rpm: int, blocks: np.ndarray
    ) -> tuple[Ints, Ints]:
        self._trace[:] = UNWRITTEN
        self.prepared(entry, record, rpm, blocks)()
        return self._reported.astype(np.int64), self._trace.copy()

    def close(self) -> None:
        _FFI.dlclose(self._library)
        self._scratch.cleanup()
