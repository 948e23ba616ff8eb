"""`crankwise.toml`: what the user wrote, checked."""

from crankwise.trainer.config.file import Config, load_config
from crankwise.trainer.config.section import SettingError

__all__ = ["Config", "SettingError", "load_config"]
