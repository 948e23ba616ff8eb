"""The Python API: every command as a method of `Project`, with typed results. It prints nothing."""

from crankwise.project.api import Project

__all__ = ["Project"]
