"""`crankwise.toml`: what the user wrote, checked."""

from crankwise.trainer.config.file import Config
from crankwise.trainer.config.loading import config_of, load_config
from crankwise.trainer.config.section import SettingError

__all__ = ["Config", "SettingError", "config_of", "load_config"]
