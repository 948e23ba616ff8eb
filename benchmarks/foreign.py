"""Other people's C on our emulator, built with our compiler and flags."""

import tempfile
from collections.abc import Sequence
from pathlib import Path

import numpy as np

from crankwise.sim.targets.compiler import compile_image
from crankwise.sim.targets.cpus import Cpu
from crankwise.sim.targets.emulator import Emulator
from crankwise.sim.targets.listing import Listing

HARNESS = '__attribute__((section(".harness"), used))'
# A freestanding build has no C library. The compiler's own run-time library defines these.
STAND_INS = {
    "math.h": "double exp(double); float expf(float); float sqrtf(float); double sqrt(double);\n"
    "float fabsf(float); double fabs(double); float logf(float);\n#define INFINITY __builtin_inff()\n"
    '#define NAN __builtin_nanf("")\n#define tanhf(x) (1 - 2 / (expf(2 * (x)) + 1))\n',
    "string.h": "#include <stddef.h>\n#define memcpy __builtin_memcpy\n#define memset __builtin_memset\n"
    "#define memmove __builtin_memmove\n",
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
            (folder / "harness.c").write_text(
                f"void peer(const void *, void *);\n{HARNESS} void harness__init(void) {{}}\n"
                f"{HARNESS} int harness__peer(const void *in, void *out) {{ peer(in, out); return 0; }}\n"
            )
            files = ["-w", "-I", folder, folder / "peer.c", folder / "harness.c", *arguments]
            self.emulator = Emulator(
                cpu, compile_image(cpu, files, folder / "peer.elf").read_bytes()
            )
        self._listing = Listing(self.emulator)
        self._call = (
            "harness__peer",
            self.emulator.buffer(2**17),
            self.emulator.buffer(4096, writable=True),
        )

    def run(self, record: np.ndarray, dtype: type, count: int) -> np.ndarray:
        self.emulator.write(self._call[1], record)
        self.emulator.call(*self._call)
        return self.emulator.read(self._call[2], dtype, count)

    def instructions(self, record: np.ndarray) -> int:
        self.emulator.write(self._call[1], record)
        return self._listing.costs(self.emulator.trace(*self._call)).total.instructions

    @property
    def ram_bytes(self) -> int:
        static = sum(len(self.emulator.sections.get(name, ())) for name in (".data", ".bss"))
        return static + self.emulator.stack_bytes(*self._call)
