"""Every kind of stage. A subclass of `Stage` with a `kind` needs no other registration."""

import importlib
import pkgutil

from crankwise.codegen.ir.stage import Stage

__all__ = ["Stage"]

# A stored program may name any kind, so all are defined as soon as the package is imported.
for _module in pkgutil.iter_modules(__path__):
    importlib.import_module(f"{__name__}.{_module.name}")
