"""Turns whatever stops a command, short of a bug, into an error that its user can act on."""

from collections.abc import Iterator
from contextlib import contextmanager

from joblib.externals.loky.process_executor import TerminatedWorkerError

from crankwise.codegen.errors import InputError
from crankwise.trainer.config import SettingError

LESS_MEMORY = (
    "Use fewer processes (--jobs 1), fewer or shorter recordings, or a machine with more memory."
)


@contextmanager
def clear_errors(config_name: str = "") -> Iterator[None]:
    """Raises `InputError`, which is a `ValueError`. A bad setting is blamed on this config."""
    try:
        yield
    except SettingError as error:
        raise InputError(f"{config_name}: {error}" if config_name else str(error)) from None
    except OSError as error:
        place = f"{error.filename}: " if error.filename else ""
        advice = "Check the path, its permissions and the free space."
        raise InputError(f"{place}{error.strerror or error}. {advice}") from error
    except MemoryError as error:
        raise InputError(f"crankwise ran out of memory. {LESS_MEMORY}") from error
    except TerminatedWorkerError as error:
        cause = "the system ended a worker process, most likely for lack of memory"
        raise InputError(f"{cause}. {LESS_MEMORY}") from error
