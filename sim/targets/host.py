"""The firmware as a shared library on this machine, called through cffi."""

import sys
import tempfile
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any

import cffi
import numpy as np

from crankwise.codegen.fixed import Ints
from crankwise.codegen.program import Program
from crankwise.sim.targets.compiler import compile_c, harnessed
from crankwise.sim.targets.machine import UNWRITTEN, Machine

_FFI = cffi.FFI()
_FFI.cdef("int32_t harness__init(void *trace);")
for _entry in ("predict", "run", "stream"):
    _FFI.cdef(f"void harness__{_entry}(const void *record, uint32_t rpm, const void *blocks, void *out);")


class Host(Machine):
    name = "host"

    def __init__(self, program: Program, firmware: Path, traced: bool = False) -> None:
        super().__init__(program, traced)
        self._scratch = tempfile.TemporaryDirectory(prefix="crankwise-", ignore_cleanup_errors=True)
        scratch = Path(self._scratch.name)
        library = scratch / ("firmware.dll" if sys.platform == "win32" else "firmware.so")
        arguments = harnessed(program, firmware, scratch, traced, plain=False)
        compile_c(["-shared", "-fPIC", "-fvisibility=hidden", *arguments], library)
        self._library: Any = _FFI.dlopen(str(library))
        self._trace = np.zeros(sum(self.sizes) if traced else 0, dtype=np.int64)
        self._reported = np.zeros(self.reported, dtype=np.int32)
        self._library.harness__init(_FFI.from_buffer(self._trace))

    def prepared(self, entry: str, record: np.ndarray, rpm: int = 0, blocks: Any = b"") -> Callable[[], None]:
        """The bare call, for timing."""
        buffers = [_FFI.from_buffer(buffer) for buffer in (record, blocks, self._reported)]
        return partial(getattr(self._library, f"harness__{entry}"), buffers[0], rpm, *buffers[1:])

    def call(self, entry: str, record: np.ndarray, rpm: int, blocks: np.ndarray) -> tuple[Ints, Ints]:
        self._trace[:] = UNWRITTEN
        self.prepared(entry, record, rpm, blocks)()
        return self._reported.astype(np.int64), self._trace.copy()

    def close(self) -> None:
        _FFI.dlclose(self._library)
        self._scratch.cleanup()
