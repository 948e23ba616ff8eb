"""Writing outputs so that a failure leaves the earlier ones whole."""

import os
from collections.abc import Mapping
from pathlib import Path


def write_files(contents: Mapping[Path, str | bytes]) -> None:
    """Write every file beside its place first, and rename them only once all are complete."""
    drafts = {path: path.with_name(f".{path.name}.{os.getpid()}.part") for path in contents}
    try:
        for path, content in contents.items():
            path.parent.mkdir(parents=True, exist_ok=True)
            try:
                drafts[path].write_bytes(content.encode() if isinstance(content, str) else content)
            except OSError as error:  # a full disk names no file
                raise OSError(error.errno, error.strerror, str(path)) from None
        for path, draft in drafts.items():
            draft.replace(path)
    finally:
        for draft in drafts.values():
            if draft.exists():
                draft.unlink()
