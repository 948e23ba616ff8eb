"""Labels that come from the name of a recording, or of its folder."""

import re

from crankwise.trainer.config import SettingError
from crankwise.trainer.config.labels import Labels
from crankwise.trainer.sources import Source

# As in knock_01 and knock (2).
_TAKE_NUMBER = re.compile(r"(?<=[^\W\d_])[ _\-]+\(?\d+\)?$")


def _name(source: Source, of_folder: bool) -> str:
    if source.arrays is None:
        return (source.path.absolute().parent.name if of_folder else source.path.stem).strip()
    if not of_folder:
        # The name of arrays needs no suffix, so the 5 of "load 2.5" is none.
        return re.sub(r"\.[a-zA-Z]\w*$", "", source.path.name).strip()
    if not source.path.parent.name:
        raise SettingError(
            f'[labels] from = "folder" needs runs with names such as "knock/{source.name}".'
        )
    return source.path.parent.name.strip()


def _label_by_pattern(pattern: re.Pattern[str], name: str, source: Source) -> str:
    match = pattern.search(name)
    if not match:
        raise SettingError(
            f"[labels] pattern finds no label in {source.name}. Change it, or leave that file out."
        )
    return match[match.lastindex or 0]


def labels_from_names(labels: Labels, sources: list[Source]) -> dict[str, str]:
    """Each run's label, by the run's name."""
    of_folder = labels.source == "folder"
    names = {source.name: _name(source, of_folder) for source in sources}
    if labels.pattern:
        return {
            source.name: _label_by_pattern(labels.pattern, names[source.name], source)
            for source in sources
        }
    if of_folder:
        return names
    without_takes = {run: _TAKE_NUMBER.sub("", name) for run, name in names.items()}
    # Numbers that are all that tells the files apart are the labels.
    return without_takes if len(set(without_takes.values())) > 1 else names
