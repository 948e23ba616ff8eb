"""Whether model.json still follows from the config and the recordings."""

from collections.abc import Iterator
from typing import Any

from crankwise.codegen.errors import InputError
from crankwise.codegen.program import Program
from crankwise.project.campaign import Campaign
from crankwise.project.documents import Document
from crankwise.project.outputs import Outputs
from crankwise.project.release import changed_since_release
from crankwise.trainer.config.loading import sections_with
from crankwise.trainer.sources import file_digest

Digests = dict[str, str]
"""By the name of each recording, and of the label table."""


def provenance(campaign: Campaign) -> Document:
    """What a model that is trained now stems from. model.json keeps it under `origin`."""
    recordings = {source.name: source.digest() for source in campaign.sources}
    return {"plans": campaign.model_plans(), "recordings": recordings | _table_digests(campaign)}


def current_program(campaign: Campaign) -> Program:
    """The trained program, set up for the ECU, provided that it is not out of date.

    The recordings may be absent altogether, as in a firmware team's checkout, and new ones may lie
    beside them.
    """
    path = Outputs(campaign).model
    if not path.is_file():
        raise InputError(
            f"{path} does not exist. Run `crankwise train` first, or `crankwise build`."
        )
    program = Program.load(path)
    if "recordings" not in program.origin:
        raise InputError(f"{path} was not trained on recordings. Run `crankwise train`.")
    _refuse_changes(campaign, _changed_settings(campaign, program))
    _refuse_changes(campaign, _changed_recordings(campaign, program.origin["recordings"]))
    return campaign.for_the_ecu(program)


def has_recordings(campaign: Campaign, program: Program) -> bool:
    """Whether the current program's recordings are here. If so, no others may have joined them."""
    trained_on = program.origin["recordings"].keys() - _table_digests(campaign).keys()
    if not any(campaign.source_named(name) for name in trained_on):
        return False
    _refuse_changes(campaign, sorted(trained_on ^ {source.name for source in campaign.sources}))
    return True


def _refuse_changes(campaign: Campaign, changed: list[str]) -> None:
    if changed:
        more = f" and {len(changed) - 1} more" if len(changed) > 1 else ""
        raise InputError(
            f"{Outputs(campaign).model} is out of date: {changed[0]}{more} changed after it was "
            "trained. Run `crankwise build`, or `crankwise train` and the steps after it."
        )


def _table_digests(campaign: Campaign) -> Digests:
    table = campaign.label_table()
    return {table.name: file_digest(table.path)} if table and table.path.is_file() else {}


def _changed_recordings(campaign: Campaign, trained_on: Digests) -> list[str]:
    tables = _table_digests(campaign)
    sources = [campaign.source_named(name) for name in trained_on.keys() - tables.keys()]
    now = {source.name: source.digest() for source in sources if source}
    names = trained_on if now else tables
    now |= tables
    return sorted(name for name in names if now.get(name) != trained_on.get(name))


def _changed_settings(campaign: Campaign, program: Program) -> list[str]:
    if "plans" not in program.origin:
        sections = changed_since_release(program, campaign.config)
        return [f"{section} in {campaign.name}" for section in sections]

    # A plan also holds what follows from the settings, which the user would not know by name.
    places = list(_differences(program.origin["plans"], campaign.model_plans()))
    settings = [_setting_at(place, campaign.name) for place in places]
    named = [setting for setting in settings if setting]
    return list(dict.fromkeys(named or [f"{place[0]} in {campaign.name}" for place in places]))


def _differences(before: Any, now: Any, place: tuple[str, ...] = ()) -> Iterator[tuple[str, ...]]:
    """The keys that lead to each value in which two documents differ."""
    if isinstance(before, dict) and isinstance(now, dict):
        for key in before | now:
            yield from _differences(before.get(key), now.get(key), (*place, key))
    elif before != now:
        yield place


def _setting_at(place: tuple[str, ...], config_name: str) -> str | None:
    """Such as "labels in crankwise.toml (gamma)", if this place in the plans holds a config key."""
    if place[0] == "features":  # whose keys the feature sets declare, and not the config
        return f"features in {config_name} ({place[-1]})"
    for key in reversed(place):
        sections = sections_with(key)
        if len(sections) > 1:
            sections = [section for section in sections if section in place]
        if sections:
            return f"{sections[0]} in {config_name} ({key})"
    return None
