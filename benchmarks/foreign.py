"""Other people's C on our emulator, built with our compiler and flags."""

import tempfile
from collections.abc import Sequence
from pathlib import Path

import numpy as np

from crankwise.sim.targets.compiler import compile_image
from crankwise.sim.targets.cpus import Cpu
from crankwise.sim.targets.emulator import Emulator
from crankwise.sim.targets.listing import Listing

HARNESS = """#define HARNESS __attribute__((section(".harness"), used))
void peer(const void *, void *);
HARNESS void harness__init(void) {}
HARNESS int harness__peer(const void *in, void *out) { peer(in, out); return 0; }
"""
# A freestanding build has no C library. The compiler's own run-time library defines these.
STAND_INS = {
    "math.h": """double exp(double); float expf(float); float sqrtf(float); double sqrt(double);
float fabsf(float); double fabs(double); float logf(float);
#define INFINITY __builtin_inff()
#define NAN __builtin_nanf("")
#define tanhf(x) (1 - 2 / (expf(2 * (x)) + 1))
""",
    "string.h": """#include <stddef.h>
#define memcpy __builtin_memcpy
#define memset __builtin_memset
#define memmove __builtin_memmove
""",
    "stdio.h": "#define fprintf(...) 0\n#define printf(...) 0\n",
    "stdlib.h": "#include <stddef.h>\n",
}


class Foreign:
    """`source` defines `void peer(const void *in, void *out)`."""

    def __init__(
        self,
        cpu: Cpu,
        source: str,
        arguments: Sequence[str | Path] = (),
        headers: dict | None = None,
    ) -> None:
        with tempfile.TemporaryDirectory() as name:
            folder = Path(name)
            for file, text in (STAND_INS | (headers or {})).items():
                (folder / file).write_text(text)
            (folder / "peer.c").write_text(source)
            (folder / "harness.c").write_text(HARNESS)
            files = ["-w", "-I", folder, folder / "peer.c", folder / "harness.c", *arguments]
            image = compile_image(cpu, files, folder / "peer.elf").read_bytes()
        self.emulator = Emulator(cpu, image)
        self._listing = Listing(self.emulator)
        self._input = self.emulator.buffer(2**17)
        self._output = self.emulator.buffer(4096, writable=True)
        self._call = ("harness__peer", self._input, self._output)

    def run(self, record: np.ndarray, dtype: type, count: int) -> np.ndarray:
        self.emulator.write(self._input, record)
        self.emulator.call(*self._call)
        return self.emulator.read(self._output, dtype, count)

    def instructions(self, record: np.ndarray) -> int:
        self.emulator.write(self._input, record)
        return self._listing.costs(self.emulator.trace(*self._call)).total.instructions

    @property
    def ram_bytes(self) -> int:
        static = sum(len(self.emulator.sections.get(name, ())) for name in (".data", ".bss"))
        return static + self.emulator.stack_bytes(*self._call)
