"""Machines that run firmware: this one, and emulated ECUs."""
