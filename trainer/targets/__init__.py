"""What is learnt: classes, misfires, and quantities."""

from crankwise.trainer.targets.choice import quantity_target, targets_for
from crankwise.trainer.targets.quantity import QuantityTarget

__all__ = ["QuantityTarget", "quantity_target", "targets_for"]
