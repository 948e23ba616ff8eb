"""The work behind `convert`: one model and its typical inputs, to a program that fits."""

from contextlib import suppress
from dataclasses import replace
from functools import cache
from typing import Any

import numpy as np

from crankwise.codegen.emit.firmware import estimated_flash_bytes
from crankwise.codegen.errors import InputError
from crankwise.codegen.lowering.agreement import Library
from crankwise.codegen.lowering.builder import FeaturesTooFine
from crankwise.codegen.lowering.model import (
    Lowered,
    final_estimator,
    first_estimator,
    input_tensor,
    lower_model,
    model_name,
)
from crankwise.codegen.lowering.options import Options
from crankwise.codegen.lowering.registry import library_and_class
from crankwise.codegen.lowering.xgboost_models import XGBoost
from crankwise.codegen.model_files import open_model
from crankwise.codegen.program import Program, Quantity
from crankwise.codegen.stages.trees import Trees
from crankwise.codegen.typical import TypicalInputs


class Converter:
    def __init__(self, model: Any, X: Any, name: str) -> None:
        self._name = name
        self._estimator = open_model(model, np.shape(X)[1:])
        self._typical = TypicalInputs(first_estimator(self._estimator), X)
        self._scales, self._offsets = self._typical.scales_and_offsets()
        self._refuse_missing_values()

        def predict(rows: np.ndarray) -> Any:
            return self._estimator.predict(self._typical.for_library(rows))

        def predict_typical() -> Any:
            return self._estimator.predict(self._typical.as_given())

        takes_whole_numbers = getattr(self._estimator, "takes_whole_numbers", False)
        self._library = Library(cache(predict_typical), predict, takes_whole_numbers)

    def _refuse_missing_values(self) -> None:
        model = final_estimator(self._estimator)
        is_xgboost = isinstance(model, XGBoost) or library_and_class(model)[0] == "xgboost"
        if is_xgboost and self._typical.has_absent_entries:
            raise InputError(
                "X is sparse, and XGBoost takes its absent entries as missing, not as 0. Integer C "
                "has no missing values. Fit the model on `X.toarray()`, and convert it with that."
            )

    def program(self, options: Options) -> Program:
        options.check_demands()
        return self._assembled(self._lowered(options))

    def _assembled(self, lowered: Lowered) -> Program:
        classes = np.asarray(getattr(self._estimator, "classes_", ()))
        if not len(classes) and len(lowered.outputs) > 1:
            raise InputError(
                f"{model_name(self._estimator)} with several outputs cannot be converted. "
                "Fit one for each."
            )
        meanings = zip(self._typical.names, self._scales, self._offsets, strict=True)
        return Program(
            name=self._name,
            classes=tuple(classes.tolist()),
            features=tuple(
                Quantity(name=name, scale=scale, offset=offset) for name, scale, offset in meanings
            ),
            model=lowered.stages,
            outputs=lowered.outputs,
            origin={
                "named": self._typical.named,
                "agreement": lowered.agreement,
                "word_bits": lowered.bits,
            },
        )

    def _lowered(self, options: Options) -> Lowered:
        """With the inputs' scales widened until they cover whatever the model tells apart."""
        while True:
            x = input_tensor(self._typical.rows, self._scales, self._offsets)
            try:
                return lower_model(self._estimator, x, options, library=self._library)
            except FeaturesTooFine as shortfall:
                self._scales = np.ldexp(self._scales, shortfall.doublings)

    def program_within(self, options: Options, flash_bytes: int) -> Program:
        """The best program that fits: as it comes, or with tabled trees, or with fewer bits."""
        program = self.program(options)
        needed = estimated_flash_bytes(program)
        has_trees = any(isinstance(stage, Trees) for stage in program.model)
        if needed > flash_bytes and has_trees and options.trees == "auto":
            options = replace(options, trees="table")
            program = self.program(options)
            needed = estimated_flash_bytes(program)

        if needed <= flash_bytes:
            return program

        refusal = (
            f"this {model_name(self._estimator)} needs about {needed} bytes of flash, and the "
            f"budget is {flash_bytes}."
        )
        if options.weight_bits is None:
            # For a model that is no network, any number of weight bits means 16-bit words.
            with suppress(InputError):
                narrow = self._lowered(replace(options, weight_bits=8, min_agreement=0))
                program = self._assembled(narrow)
                needed_if_narrow = estimated_flash_bytes(program)
                if (
                    needed_if_narrow <= flash_bytes
                    and narrow.least_agreement >= options.min_agreement
                ):
                    return program
                if needed_if_narrow < needed:
                    refusal += (
                        f" In {narrow.bits} bits it needs {needed_if_narrow}, and agrees on "
                        f"{narrow.least_agreement:.1%} of inputs, where `min_agreement` asks for "
                        f"{100 * options.min_agreement:g}%."
                    )
        raise InputError(f"{refusal} Fit a smaller model, or raise the budget.")
