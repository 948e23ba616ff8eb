"""What a program estimates, in the words of labels.csv."""

from crankwise.codegen.program import Program
from crankwise.project.results.scores import Estimated
from crankwise.trainer.labelling.columns import COLUMNS


def estimates_of(program: Program) -> list[Estimated]:
    fields = {output.field for output in program.outputs}
    return [
        Estimated(name=column.name, title=column.title, unit=column.unit)
        for column in COLUMNS.values()
        if column.field in fields
    ]
