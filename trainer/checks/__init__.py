"""The checks that keep a signal which the model does not understand from getting a verdict."""

from crankwise.trainer.checks.all_checks import run_on_every_cycle, with_checks
from crankwise.trainer.checks.guard import Guard, Subject
from crankwise.trainer.checks.trial import fault_trial

__all__ = ["Guard", "Subject", "fault_trial", "run_on_every_cycle", "with_checks"]
