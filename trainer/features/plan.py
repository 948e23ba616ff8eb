"""`[features]`, resolved: which sets, with which settings, over which samples."""

import math
from typing import Any, Self

from pydantic import ValidationError

from crankwise.codegen.errors import suggestion
from crankwise.trainer.config import Config, SettingError
from crankwise.trainer.config.learning import Features, Selector
from crankwise.trainer.config.loading import sections_with
from crankwise.trainer.config.section import Plan, explain_value
from crankwise.trainer.features.channel import Span
from crankwise.trainer.features.feature_set import FEATURE_SETS, FeatureSet
from crankwise.trainer.features.knock import Knock

COMBUSTION_WINDOW_DEG = (-10.0, 50.0)  # the HCCI paper's
SET_FOR_CA50 = "phasing"
SET_FOR_OTHER_LABELS = "spectral"


class FeaturePlan(Plan):
    sets: tuple[str, ...]
    settings: dict[str, Any]
    """Every key of those sets. None marks one that is still open."""
    window_deg: tuple[float, float]
    takes_only_the_window: bool
    cycle_deg: int
    with_speed: bool
    select: Selector
    keep: int | None
    augment: bool

    @property
    def feature_sets(self) -> list[FeatureSet]:
        return [_configured(name, self.settings) for name in self.sets]

    @property
    def keeps_samples(self) -> bool:
        """The features are the samples themselves."""
        return len(self.sets) == 1 and FEATURE_SETS[self.sets[0]].gives_samples

    @property
    def has_learnt_transform(self) -> bool:
        return any(FEATURE_SETS[name].has_learnt_transform for name in self.sets)

    @property
    def needs_signal(self) -> bool:
        return any(FEATURE_SETS[name].needs_signal for name in self.sets)

    @property
    def lowest_knock_hz(self) -> float:
        """Where the bands of the knock set begin, or 0 without that set."""
        knock_sets = [each for each in self.feature_sets if isinstance(each, Knock)]
        return knock_sets[0].lowest_hz if knock_sets else 0.0

    def window(self, samples: int) -> Span:
        """The samples of a record whose angles lie in `window_deg`, end excluded."""
        ends = []
        for angle in self.window_deg:
            after_tdc = math.ceil(round(angle * samples / self.cycle_deg, 6))
            ends.append(min(max(samples // 2 + after_tdc, 0), samples))
        if ends[0] == ends[1]:
            raise SettingError("[features] window_deg holds no sample. Widen it.")
        return Span(*ends)

    def span(self, samples: int) -> Span:
        """The samples of a record that the features take."""
        return self.window(samples) if self.takes_only_the_window else Span(0, samples)

    def with_settings(self, settings: dict[str, Any]) -> Self:
        return self.changed(settings=_every_setting(self.sets, self.settings | settings))

    def before_selection(self) -> Self:
        """Only what shapes the front end, without what is learnt after it."""
        fixed = [name for name in self.sets if not FEATURE_SETS[name].has_learnt_transform]
        return self.changed(sets=fixed or self.sets, select="none", keep=None)


def feature_plan(config: Config, features: Features | None = None) -> FeaturePlan:
    """Resolve the config's `[features]`, or another such section in its place."""
    features = features or config.features
    stated = features.model_extra or {}
    _check_settings(stated)

    names = tuple(features.set or [_default_set(config, stated)])
    for name in names:
        if name not in FEATURE_SETS:
            advice = suggestion(name, FEATURE_SETS)
            raise SettingError(f"[features] set cannot be {name!r}. {advice}")
    sets = [_configured(name, stated) for name in names]
    for feature_set in sets:
        others = [name for name in names if name != feature_set.name]
        feature_set.check_company(others, features.select)
        if feature_set.needs_speed:
            _check_speed(config, feature_set.name)

    window_deg = features.window_deg or _default_window(config, sets)
    is_stated = features.window_deg is not None
    only_the_window = all(each.needs_only_the_window(is_stated) for each in sets)
    # A whole cycle cannot tell one cylinder from another.
    has_several_cylinders = len(config.engine.firing_order) > 1
    wants_speed = any(each.wants_speed for each in sets) and config.knows_speed
    return FeaturePlan(
        sets=names,
        settings=_every_setting(names, stated),
        window_deg=window_deg,
        takes_only_the_window=only_the_window or has_several_cylinders,
        cycle_deg=config.cycle_deg,
        with_speed=features.with_speed or wants_speed,
        select=features.select,
        keep=features.keep,
        augment=features.augment,
    )


def _default_window(config: Config, sets: list[FeatureSet]) -> tuple[float, float]:
    """One that holds the windows of all the sets that have their own."""
    engine = config.engine
    firing_gap_deg = min(
        engine.firing_intervals_deg or [engine.cycle_deg / len(engine.firing_order)]
    )
    wishes = [each.default_window_deg(firing_gap_deg) for each in sets]
    windows = [window for window in wishes if window] or [COMBUSTION_WINDOW_DEG]
    return min(start for start, _ in windows), max(stop for _, stop in windows)


def _check_speed(config: Config, name: str) -> None:
    if config.data.window_samples:
        raise SettingError(
            f'[features] set = "{name}" needs crank angle, which windows do not have. '
            'Their "bands" are fixed in hertz already.'
        )
    if not (config.knows_speed or config.data.speed_rpm):
        raise SettingError(
            f'[features] set = "{name}" needs the speed. Set [data] speed or speed_rpm.'
        )


def _default_set(config: Config, stated: dict[str, Any]) -> str:
    # Keys that belong to the other set show that it is the one meant.
    names_other_set = bool(stated.keys() & FEATURE_SETS[SET_FOR_OTHER_LABELS].model_fields.keys())
    if config.by_ca50 and not config.data.window_samples and not names_other_set:
        return SET_FOR_CA50
    return SET_FOR_OTHER_LABELS


def _configured(name: str, settings: dict[str, Any]) -> FeatureSet:
    """The set with those of the settings that are its own."""
    set_class = FEATURE_SETS[name]
    its_own = {key: value for key, value in settings.items() if key in set_class.model_fields}
    try:
        return set_class.model_validate(its_own)
    except ValidationError as error:
        problem = error.errors()[0]
        key = " ".join(map(str, problem["loc"][:1]))
        raise SettingError(explain_value(f"[features] {key}".strip(), problem)) from None


def _every_setting(names: tuple[str, ...], settings: dict[str, Any]) -> dict[str, Any]:
    every: dict[str, Any] = {}
    for name in names:
        every |= _configured(name, settings).model_dump(mode="json")
    return every


def _check_settings(stated: dict[str, Any]) -> None:
    """Keys of sets that are not in use are allowed, since `compare` may use them."""
    known = [key for set_class in FEATURE_SETS.values() for key in set_class.model_fields]
    for key in stated:
        if key not in known:
            advice = suggestion(key, dict.fromkeys([*Features.model_fields, *known]))
            if sections_with(key):
                advice = f"It belongs under [{sections_with(key)[0]}]."
            raise SettingError(f"[features] {key} is an unknown key. {advice}")
    for name in FEATURE_SETS:
        _configured(name, stated)
