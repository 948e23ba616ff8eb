"""Whether model.json still follows from the config and the recordings."""

from crankwise.codegen.errors import InputError
from crankwise.codegen.program import Program
from crankwise.project.campaign import Campaign
from crankwise.project.outputs import Outputs
from crankwise.trainer.sources import config_digests, file_digest, recording_digests


def _changed(before: dict[str, str], now: dict[str, str]) -> list[str]:
    return sorted(key for key in before.keys() | now.keys() if before.get(key) != now.get(key))


def current_program(campaign: Campaign, recordings_needed: bool = True) -> Program:
    """The trained program, provided that nothing it was trained from has changed since."""
    path = Outputs(campaign).model
    if not path.is_file():
        raise InputError(
            f"{path} does not exist. Run `crankwise train` first, or `crankwise build`."
        )
    program = Program.load(path)
    config = campaign.config
    changed = [
        f"{key} in {config.path}"
        for key in _changed(program.origin.get("config", {}), config_digests(config))
    ]
    trained = program.origin.get("recordings", {})
    if not changed and recordings_needed:
        changed = _changed(trained, recording_digests(config))
    elif not changed:
        paths = {name: config.path.parent / name for name in trained}
        present = {name: file_digest(path) for name, path in paths.items() if path.is_file()}
        changed = _changed(trained, present) if present else []
    if changed:
        more = f" and {len(changed) - 1} more" if len(changed) > 1 else ""
        raise InputError(
            f"{path} is out of date: {changed[0]}{more} changed after it was trained. "
            "Run `crankwise build`, or `crankwise train` and the steps after it."
        )
    return program
