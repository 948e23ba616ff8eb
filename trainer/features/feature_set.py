"""What a feature set declares about itself."""

from dataclasses import dataclass
from typing import Any, ClassVar

from crankwise.codegen.acquisition.timed import CrankWindow
from crankwise.codegen.acquisition.wheel import Wheel
from crankwise.trainer.config.section import Section
from crankwise.trainer.features.channel import Channel, Feature, Inputs

Round = list[dict[str, Any]]
"""Alternative settings, of which cross-validation keeps the best. The first is the plainest."""

FEATURE_SETS: dict[str, type["FeatureSet"]] = {}
"""Every set that has been defined, by its name in `[features] set`."""


@dataclass(frozen=True)
class Room:
    """What the ECU's budgets leave for a transform that is learnt."""

    instructions: float
    flash_bytes: float


class FeatureSet(Section):
    """A way from a record to features. Defining a subclass with a `name` makes it available.

    The subclass's fields are its keys under `[features]`. A field whose value is None is open,
    and `choices` says what cross-validation tries for it.
    """

    name: ClassVar[str]

    default_estimates: ClassVar[tuple[str, ...]] = ()
    """What a model on these features estimates, where the labels allow it."""
    default_kind: ClassVar[str] = "mlp"
    stand_in_kind: ClassVar[str] = "svm"
    """Judges the `choices` where the real kind is slow to fit, or is not yet known."""
    clear_gain: ClassVar[float] = 0.15
    """The share by which a costlier or odder choice must lower an estimate's error."""
    wants_speed: ClassVar[bool] = False
    """The speed joins the features, where the recordings have one."""
    needs_speed: ClassVar[bool] = False
    """Its stages read the speed, so it takes records in crank angle whose speed is known."""
    needs_signal: ClassVar[bool] = True
    """It reads `[data] signal`."""
    minds_fast_aliases: ClassVar[bool] = True
    """It tells high frequencies apart. If no set does, a timed front end gets a shorter filter."""
    needs_teeth: ClassVar[bool] = False
    """It reads the crank's speed, over the window that `crank_window` gives."""
    gives_samples: ClassVar[bool] = False
    """Alone, its features are the samples themselves."""
    has_learnt_transform: ClassVar[bool] = False

    @classmethod
    def __pydantic_init_subclass__(cls, **options: Any) -> None:
        super().__pydantic_init_subclass__(**options)
        if "name" in vars(cls):
            FEATURE_SETS[cls.name] = cls

    def default_window_deg(self, firing_gap_deg: float) -> tuple[float, float] | None:
        """Its own default for `[features] window_deg`, where firings come at least so far apart."""
        return None

    def needs_only_the_window(self, window_is_stated: bool) -> bool:
        """If every set says so, the firmware skips the other samples, and is ready sooner."""
        return False

    def check_company(self, other_sets: list[str], select: str) -> None:
        """Raise `SettingError` if the set cannot stand beside these sets, or this selector."""

    def choices(self, samples: int, window_deg: tuple[float, float]) -> list[Round]:
        """The rounds in which open settings are chosen, one after another.

        `samples` is how many the features take of a record, and `window_deg` is that of
        `[features]`. An open setting is still None until its round, and outside training.
        """
        return []

    def crank_window(self, wheel: Wheel, cycle_deg: int, cylinders: int) -> CrankWindow:
        """With `needs_teeth`, the segments in which the firmware measures the crank's speed."""
        raise NotImplementedError

    def add_features(self, inputs: Inputs) -> list[Feature]:
        """Add the set's stages to the front end. By default every channel gets the same."""
        return [
            channel.named(feature)
            for channel in inputs.channels
            for feature in self.channel_features(channel)
        ]

    def channel_features(self, channel: Channel) -> list[Feature]:
        """Add the stages for one channel of the signal, and say which outputs are features.

        Raise `SettingError` where the settings do not suit the channel.
        """
        raise NotImplementedError

    def learnt_transform(self, room: Room, classes: int, alone: bool, seed: int) -> Any:
        """With `has_learnt_transform`, an unfitted transformer of the selected features."""
        raise NotImplementedError
