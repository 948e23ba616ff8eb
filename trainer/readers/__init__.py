"""Opens recordings: `read` gives a `Recording` of named channels, whatever the format."""

from crankwise.trainer.config.reading import ReadOptions
from crankwise.trainer.readers.channel import PIECE_VALUES, Channel, pieces
from crankwise.trainer.readers.clock import Clock
from crankwise.trainer.readers.formats import is_sound, read
from crankwise.trainer.readers.recording import Recording

__all__ = [
    "PIECE_VALUES",
    "Channel",
    "Clock",
    "ReadOptions",
    "Recording",
    "is_sound",
    "pieces",
    "read",
]
