"""What every section of `crankwise.toml` is made of."""

from typing import Annotated, Any, Self

from pydantic import AfterValidator, BaseModel, BeforeValidator, ConfigDict, Field, StrictInt
from pydantic_core import ErrorDetails

from crankwise.codegen.errors import InputError
from crankwise.codegen.stages.base import MAX_SAMPLES


class SettingError(InputError):
    """A setting cannot be used. The project puts the config's path before the message."""


def _rising(pair: tuple[Any, Any]) -> tuple[Any, Any]:
    if pair[0] > pair[1]:
        raise ValueError("the first value must not be above the second")
    return pair


AsList = BeforeValidator(lambda value: value if isinstance(value, list | tuple) else [value])
LowerCase = BeforeValidator(
    lambda value: value.strip().lower().replace("-", "_") if isinstance(value, str) else value
)
Positive = Annotated[float, Field(gt=0)]
Channel = Annotated[StrictInt, Field(ge=1)] | str
Bins = Annotated[tuple[Annotated[int, Field(ge=0)], int], AfterValidator(_rising)]
Degrees = Annotated[float, Field(ge=-360, le=360)]
Window = Annotated[tuple[Degrees, Degrees], AfterValidator(_rising)]
Length = Annotated[int, Field(ge=8, le=MAX_SAMPLES)]


class Section(BaseModel):
    """Settings that never change once they are read. An unknown key is an error."""

    model_config = ConfigDict(
        extra="forbid", frozen=True, allow_inf_nan=False, populate_by_name=False
    )


class Plan(Section):
    """What one layer needs of the config, with the defaults filled in."""

    def changed(self, **keys: Any) -> Self:
        """A copy with other values, which are validated like the first."""
        return self.model_validate(dict(self) | keys)


def explain_value(where: str, problem: ErrorDetails) -> str:
    """What pydantic found wrong with a value, in the user's words. `where` names the key."""
    if problem["type"] == "value_error":
        cause = problem["msg"].removeprefix("Value error, ").rstrip(".")
        return f"{where}: {cause}." if where else f"{cause}."
    return f"{where} cannot be {problem['input']!r}. {problem['msg'].replace('Input', 'It')}."
