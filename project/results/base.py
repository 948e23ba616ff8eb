"""What all results have in common."""

from abc import abstractmethod
from typing import TYPE_CHECKING, Any

from pydantic import BaseModel, ConfigDict, Field

from crankwise.project.documents import Document
from crankwise.project.results.display import Line, Screen, plain_text

# Both libraries are slow to import, and most commands need neither.
if TYPE_CHECKING:
    from matplotlib.figure import Figure
    from pandas import DataFrame
else:
    Figure = DataFrame = Any


class Facts(BaseModel):
    """A part of a result. Each key of its JSON is an attribute; the main ones are declared."""

    model_config = ConfigDict(frozen=True, extra="allow")


class Result(Facts):
    """What a command found. It shows itself in Jupyter, and `print` gives the command's screen."""

    failures: list[str] = Field(default_factory=list)
    """The checks that failed, as sentences. With any, the command exits with status 1."""
    figures: dict[str, Figure] = Field(default_factory=dict, exclude=True)
    """The plots as matplotlib figures, by name."""

    @property
    def passed(self) -> bool:
        return not self.failures

    @abstractmethod
    def screen(self) -> Screen:
        """What the command prints, but for the failures."""

    def document(self) -> Document:
        """What the command prints with `--json`."""
        return self.model_dump(mode="json", exclude_unset=True)

    def _screen_with_failures(self) -> Screen:
        return [*self.screen(), *(Line("Failed", failure, "red") for failure in self.failures)]

    def __repr__(self) -> str:
        return plain_text(self._screen_with_failures())

    __str__ = __repr__

    def _repr_html_(self) -> str:
        return "<div>" + "".join(block.html() for block in self._screen_with_failures()) + "</div>"
