"""SOAP, an optimiser with which recurrent networks need fewer updates than with Adam.

It is Adam, run on each layer's gradient in the principal axes of its recent gradients, where the
weights hardly depend on each other (Vyas and others, 2024).
"""

import math
from typing import Any

import torch
from torch import nn

# With more momentum or less memory, an LSTM often stays on a plateau of its loss to the end.
MOMENTUM = 0.85
MEMORY = 0.998  # the share of a mean square that each update keeps
# The axes move slowly, and following them closely would cost more than the updates themselves.
UPDATES_BETWEEN_OBSERVATIONS = 2
UPDATES_BETWEEN_AXES = 40
AXES_MEMORY = 0.98  # the share that each observation keeps
LONGEST_ROTATED_SIDE = 512  # the cost of the axes grows with the cube of a side
SMALLEST_SCALE = 1e-8


class _Axes:
    """The principal axes of the columns of recent gradients, which are shaped (row, column)."""

    def __init__(self, size: int) -> None:
        self._is_rotated = size <= LONGEST_ROTATED_SIDE
        kept_size = size if self._is_rotated else 0
        self._products = torch.zeros(kept_size, kept_size)
        self._vectors = torch.eye(kept_size)

    def observe(self, gradient: torch.Tensor) -> None:
        if self._is_rotated:
            self._products.addmm_(gradient.T, gradient, beta=AXES_MEMORY, alpha=1 - AXES_MEMORY)

    def renew(self) -> None:
        if self._is_rotated:
            self._vectors = torch.linalg.eigh(self._products.double()).eigenvectors.float()

    def into(self, matrix: torch.Tensor) -> torch.Tensor:
        return matrix @ self._vectors if self._is_rotated else matrix

    def out_of(self, matrix: torch.Tensor) -> torch.Tensor:
        return matrix @ self._vectors.T if self._is_rotated else matrix


class _Layer:
    """Weights and biases that feed the same outputs, side by side as one matrix."""

    def __init__(self, parameters: list[Any]) -> None:
        self._parameters = parameters
        outputs = len(parameters[0])
        self._widths = [parameter.numel() // outputs for parameter in parameters]
        inputs = sum(self._widths)
        self._input_axes = _Axes(inputs)
        self._output_axes = _Axes(outputs)
        # Both are of the rotated gradients.
        self._mean = torch.zeros(outputs, inputs)
        self._mean_square = torch.zeros(outputs, inputs)

    def _rotated(self, matrix: torch.Tensor) -> torch.Tensor:
        return self._input_axes.into(self._output_axes.into(matrix.T).T)

    def _rotated_back(self, matrix: torch.Tensor) -> torch.Tensor:
        return self._input_axes.out_of(self._output_axes.out_of(matrix.T).T)

    def _follow_axes(self, gradient: torch.Tensor, number: int) -> None:
        is_power_of_two = number & (number - 1) == 0  # early on, the axes still move quickly
        if is_power_of_two or number % UPDATES_BETWEEN_OBSERVATIONS == 0:
            self._input_axes.observe(gradient)
            self._output_axes.observe(gradient.T)
        if is_power_of_two or number % UPDATES_BETWEEN_AXES == 0:
            mean = self._rotated_back(self._mean)
            self._input_axes.renew()
            self._output_axes.renew()
            self._mean = self._rotated(mean)

    def update(self, rate: float, number: int) -> None:
        """`number` counts the updates from 1."""
        gradient = torch.column_stack([parameter.grad for parameter in self._parameters])
        self._follow_axes(gradient, number)

        rotated = self._rotated(gradient)
        self._mean.lerp_(rotated, 1 - MOMENTUM)
        self._mean_square.lerp_(rotated.square(), 1 - MEMORY)
        direction = self._mean / (self._mean_square.sqrt() + SMALLEST_SCALE)
        changes = self._rotated_back(direction).split(self._widths, dim=1)
        # Both means start from 0, and so are too small at first.
        correction = math.sqrt(1 - MEMORY**number) / (1 - MOMENTUM**number)

        for parameter, change in zip(self._parameters, changes, strict=True):
            parameter.sub_(change.reshape(parameter.shape), alpha=rate * correction)


class Soap(torch.optim.Optimizer):
    """For a network whose weights all lie in dense and recurrent layers."""

    def __init__(self, network: nn.Module, learning_rate: float) -> None:
        super().__init__(network.parameters(), {"lr": learning_rate})
        self._updates = 0
        self._layers: list[_Layer] = []
        for module in network.modules():
            if isinstance(module, nn.Linear):
                self._layers.append(_Layer([module.weight, module.bias]))
            elif isinstance(module, nn.RNNBase):
                self._layers += [_Layer(direction) for direction in module.all_weights]

    def step(self, closure: Any = None) -> Any:
        self._updates += 1
        with torch.no_grad():
            for layer in self._layers:
                layer.update(self.param_groups[0]["lr"], self._updates)
