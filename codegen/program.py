"""`Program`: the integer program as users hold it, with the jobs that can be done on it."""

from pathlib import Path
from typing import Any

import numpy as np

from crankwise.codegen.emit.firmware import save_firmware
from crankwise.codegen.errors import InputError
from crankwise.codegen.feature_rows import feature_rows
from crankwise.codegen.fixed import INT32_MAX, INT32_MIN, Ints, nearest
from crankwise.codegen.ir import proof, storage
from crankwise.codegen.ir.fields import Estimate, Output, Parameter
from crankwise.codegen.ir.graph import Inputs, Parameters
from crankwise.codegen.ir.interpreter import Interpreter, is_whole
from crankwise.codegen.ir.names import CLASS_INDEX, CYLINDER, FEATURES
from crankwise.codegen.ir.program import ProgramData
from crankwise.codegen.ir.ranges import Proof
from crankwise.codegen.ir.record import Quantity
from crankwise.codegen.ir.signal import Signal

__all__ = ["Estimate", "Output", "Parameter", "Program", "Quantity", "Signal"]


class Program(ProgramData):
    """An integer program that is proved free of overflow. There is no other way to make one."""

    def __init__(self, **fields: Any) -> None:
        # Not in a validator, where pydantic would wrap the proof's message in its own.
        super().__init__(**fields)
        self.prove()

    def changed(self, **fields: Any) -> "Program":
        """A copy with other fields, proved again."""
        kept = {name: getattr(self, name) for name in Program.model_fields}
        return Program(**(kept | fields))

    def prove(self) -> Proof:
        """The overflow proof: every value's bounds, and the claims that they fit their words."""
        return proof.prove(self)

    def run(
        self,
        inputs: Inputs,
        calibration: Parameters | None = None,
        *,
        refused: Any = None,
        runs: Any = None,
    ) -> dict[str, Ints]:
        """`run_sequence`, or where the inputs are `features` and `cylinder`, the model alone."""
        return Interpreter(self, calibration).run(inputs, is_whole(inputs), refused, runs)

    def run_sequence(
        self,
        inputs: Inputs,
        calibration: Parameters | None = None,
        *,
        refused: Any = None,
        runs: Any = None,
    ) -> dict[str, Ints]:
        """What the C gives for these records in order: `status`, each field and each readout.

        Each input has a row for each record: `samples`, `rpm`, `cylinder` and the acquisition's
        ports. The outputs of stages, such as `features`, may stand in for what they come from.
        `calibration` holds changes to the program's own. `refused` is the acquisition's status for
        each record. `runs` names each record's run: `init` comes before each new one.
        """
        return Interpreter(self, calibration).run(inputs, True, refused, runs)

    def answers(
        self, inputs: Inputs, calibration: Parameters | None = None, *, refused: Any = None
    ) -> Ints:
        """`run` as a row for each record: the status, the fields, and any reported features."""
        return Interpreter(self, calibration).answers(inputs, refused)

    def quantize(self, X: Any) -> np.ndarray:
        """The int32 rows that `<name>_predict` takes. Values past the int32 range saturate."""
        names = [feature.name for feature in self.features]
        rows = feature_rows(X, names, by_name=self.origin.get("named", False))
        offsets = [feature.offset for feature in self.features]
        scales = [feature.scale for feature in self.features]
        return nearest(np.clip((rows - offsets) / scales, INT32_MIN, INT32_MAX)).astype(np.int32)

    def predict(self, X: Any, cylinder: int = 1) -> np.ndarray:
        """The model's own labels, or a regressor's values, computed by the integer reference."""
        rows = self.quantize(X)
        if cylinder in self.unmodelled or not 1 <= cylinder <= self.cylinders:
            raise InputError(f"{self.name} has no model for cylinder {cylinder}.")
        result = self.run({FEATURES: rows, CYLINDER: np.full((len(rows), 1), cylinder)})
        if self.classes:
            return np.array(self.classes)[result[CLASS_INDEX]]
        output = self.outputs[0]
        return output.physical(result[output.field])

    def save(self, folder: str | Path) -> Path:
        """Write the firmware folder. Files in it that are not this program's are left alone."""
        return save_firmware(self, Path(folder))

    def to_json(self) -> str:
        """The text of `model.json`."""
        return storage.text_of(self.model_dump(mode="json"))

    @classmethod
    def load(cls, path: str | Path) -> "Program":
        """Open a `model.json`, and prove it again."""
        return storage.load(Path(path), cls)
