"""Tables and documents, in the forms in which users get them."""

import json
from typing import TYPE_CHECKING, Any

import polars as pl

if TYPE_CHECKING:
    import pandas as pd

Document = dict[str, Any]
"""What a JSON file holds, or `--json` prints."""

STARTS_A_FORMULA = r"^[=+\-@\t\r]"
PLAIN_NUMBER = r"^[+\-]?\d+(\.\d+)?$"


def csv_text(table: pl.DataFrame) -> str:
    """CSV in which no text is a formula to a spreadsheet."""
    text = pl.col(pl.String)
    is_formula = text.str.contains(STARTS_A_FORMULA) & ~text.str.contains(PLAIN_NUMBER)
    quoted = text.str.replace("^", "'")
    return table.with_columns(pl.when(is_formula).then(quoted).otherwise(text)).write_csv()


def json_text(document: Document) -> str:
    return json.dumps(document, indent=2, allow_nan=False) + "\n"


def data_frame(table: pl.DataFrame) -> "pd.DataFrame":
    """The table for pandas. Polars' own conversion would need pyarrow."""
    import pandas as pd

    return pd.DataFrame({column.name: column.to_numpy().copy() for column in table})
