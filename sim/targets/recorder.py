"""Records what an emulated CPU does: the blocks that it runs, and the memory that it touches.

A hook in Python takes a hundred times as long as the basic block that it watches, and timing looks
at millions of blocks. So the hooks are in `recorder.c`.
"""

import ctypes
import sys
import tempfile
from functools import cache
from importlib.resources import as_file, files
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import unicorn
from numpy.typing import NDArray
from unicorn.unicorn_py3.unicorn import uclib  # its Python class takes only hooks in Python

from crankwise.codegen.fixed import Ints
from crankwise.sim.targets.compiler import compile_c

CAPACITY = 1 << 16  # events, after which Python takes them over
MOST_EVENTS = 1 << 26  # a call is stopped here, at 512 MB, so that a hang cannot fill the memory

_Callback = ctypes.CFUNCTYPE(None)


class Hook(NamedTuple):
    """Each event of a hook is an address and a value."""

    function: str
    """In `recorder.c`."""
    kind: int
    """When Unicorn calls it."""


BLOCK_SIZES = Hook("block_sizes", unicorn.UC_HOOK_BLOCK)
STACK_POINTERS = Hook("stack_pointers", unicorn.UC_HOOK_BLOCK)
READ_SIZES = Hook("access_sizes", unicorn.UC_HOOK_MEM_READ)
ACCESS_SIZES = Hook("access_sizes", unicorn.UC_HOOK_MEM_READ | unicorn.UC_HOOK_MEM_WRITE)


class _State(ctypes.Structure):
    """`recorder` in `recorder.c`."""

    _fields_ = (
        ("events", ctypes.c_void_p),
        ("count", ctypes.c_uint32),
        ("capacity", ctypes.c_uint32),
        ("empty", _Callback),
        ("read_register", ctypes.c_void_p),
        ("stack_pointer", ctypes.c_int),
    )


@cache
def _library() -> ctypes.CDLL:
    with (
        as_file(files(__package__) / "recorder.c") as source,
        tempfile.TemporaryDirectory(prefix="crankwise-", ignore_cleanup_errors=True) as folder,
    ):
        library = Path(folder) / ("recorder.dll" if sys.platform == "win32" else "recorder.so")
        return ctypes.CDLL(str(compile_c(["-shared", "-fPIC", source], library)))


class Recorder:
    """Runs at most one hook on a Unicorn engine. `stack_pointer` is that register's number."""

    def __init__(self, engine: Any, stack_pointer: int) -> None:
        self._engine = engine
        self._hook: Hook | None = None
        self._handle = ctypes.c_size_t()
        self._parts: list[NDArray[np.uint32]] = []
        self._newest = np.empty((CAPACITY, 2), dtype=np.uint32)
        self._state = _State(
            events=self._newest.ctypes.data,
            capacity=CAPACITY,
            empty=_Callback(self._empty),
            read_register=ctypes.cast(uclib.uc_reg_read, ctypes.c_void_p),
            stack_pointer=stack_pointer,
        )

    def _empty(self) -> None:
        self._parts.append(self._newest[: self._state.count].copy())
        self._state.count = 0
        if len(self._parts) * CAPACITY > MOST_EVENTS:
            self._engine.emu_stop()

    def start(self, hook: Hook | None) -> None:
        """Forget all events, and record this hook's from now on, or none."""
        self._parts.clear()
        self._state.count = 0
        if hook == self._hook:
            return  # since each change has all the code translated again
        if self._hook:
            _check(uclib.uc_hook_del(self._engine._uch, self._handle))
        if hook:
            self._add(hook)
        self._hook = hook
        self._engine.ctl_flush_tb()

    def _add(self, hook: Hook) -> None:
        every_address = (
            ctypes.c_uint64(1),
            ctypes.c_uint64(0),
        )  # it ends before it starts
        status = uclib.uc_hook_add(
            self._engine._uch,
            ctypes.byref(self._handle),
            hook.kind,
            getattr(_library(), hook.function),
            ctypes.byref(self._state),
            *every_address,
        )
        _check(status)

    def events(self) -> tuple[Ints, Ints]:
        """The addresses and the values since `start`."""
        self._empty()
        addresses, values = np.concatenate(self._parts).T.astype(np.int64, order="C")
        return addresses, values


def _check(status: int) -> None:
    if status != unicorn.UC_ERR_OK:
        raise unicorn.UcError(status)
