"""What a program estimates, in the words of labels.csv."""

from crankwise.codegen.program import Program
from crankwise.project.results.scores import Estimated
from crankwise.trainer.labelling.columns import COLUMNS


def estimates_of(program: Program) -> list[Estimated]:
    """A column of the user's own table has no title but its name."""
    return [
        Estimated(
            name=estimate.name,
            title=COLUMNS[estimate.name].title if estimate.name in COLUMNS else estimate.name,
            unit=estimate.value.meaning.unit,
        )
        for estimate in program.estimates
    ]
