"""calibration.json: values for the fields of the C calibration, by the fields' names."""

import json
from pathlib import Path

from pydantic import ValidationError

from crankwise.codegen.ecu_settings import with_ecu_settings
from crankwise.codegen.errors import InputError, suggestion
from crankwise.codegen.program import Parameter, Program
from crankwise.project.documents import json_text

Changes = dict[str, tuple[int, ...]]
"""To the generated calibration."""

MODEL = "model_digest"


def _model_digest(program: Program) -> str:
    """Unlike the firmware's id, it stays when only the ECU's settings change."""
    return f"{with_ecu_settings(program, can_id=0, counts_at_zero=0).identifier:08x}"


def calibration_text(program: Program, changes: Changes) -> str:
    return json_text({MODEL: _model_digest(program), **changes})


def load_calibration(path: Path | None, program: Program) -> Changes:
    """A file that the user wrote may leave out the model's digest, and name any of the fields."""
    if path is None:
        return {}
    if not path.is_file():
        raise InputError(f"{path} does not exist. `crankwise calibrate` writes such a file.")
    try:
        stored = json.loads(path.read_bytes())
    except (ValueError, RecursionError) as error:
        raise InputError(f"{path} is not valid JSON ({error}). Calibrate again.") from None
    if not isinstance(stored, dict):
        raise InputError(f"{path} is no calibration. `crankwise calibrate` writes one.")
    if MODEL in stored and stored.pop(MODEL) != _model_digest(program):
        raise InputError(f"{path} was fitted for another model. Run `crankwise calibrate` again.")

    parameters = {parameter.name: parameter for parameter in program.parameters}
    changes = {}
    for name, values in stored.items():
        if name not in parameters:
            advice = suggestion(name, parameters)
            raise InputError(f"{path}: the calibration has no field {name!r}. {advice}")
        changes[name] = _checked(path, parameters[name], values)
    return changes


def _checked(path: Path, parameter: Parameter, written: object) -> tuple[int, ...]:
    values = written if isinstance(written, list) else [written]
    count = len(parameter.values)
    if len(values) != count or not all(type(value) is int for value in values):
        raise InputError(
            f"{path}: {parameter.name} needs {count} whole numbers, as in the C calibration. "
            f"The generated ones are {list(parameter.values)}."
        )
    try:
        return Parameter.model_validate(dict(parameter) | {"values": values}).values
    except ValidationError:
        order = ", each above the last" if parameter.rising else ""
        raise InputError(
            f"{path}: {parameter.name} must lie from {parameter.low} to {parameter.high}{order}."
        ) from None
