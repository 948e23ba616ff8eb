"""ROCKET: random dilated kernels. They are pruned on the training data, so they join the model."""

from typing import Annotated, Any, ClassVar, Literal

from pydantic import Field

from crankwise.trainer.config import SettingError
from crankwise.trainer.config.section import LowerCase
from crankwise.trainer.features.channel import Feature, Inputs
from crankwise.trainer.features.feature_set import Room
from crankwise.trainer.features.raw import NOTHING_TO_SELECT, Raw

SHARE_OF_INSTRUCTIONS = 0.8  # of the budget; the rest is for the front end and the classifier
SHARE_OF_FLASH = 0.7
BYTES_A_KERNEL = 110  # its tables, and the scales of its outputs
BYTES_A_KERNEL_AND_CLASS = 8  # a linear model's weights on those outputs


class Rocket(Raw):
    """Alone, the kernels slide over the samples. After other sets, over their selected features."""

    name: ClassVar[str] = "rocket"
    has_learnt_transform = True

    rocket: Annotated[Literal["rocket", "minirocket"], LowerCase] = "rocket"
    kernels: Annotated[int, Field(ge=1, le=10_000)] = 1000

    def check_company(self, other_sets: list[str], select: str) -> None:
        if not other_sets and select != "none":
            raise SettingError(NOTHING_TO_SELECT)
        if select == "pca":
            raise SettingError(
                "[features]: rocket takes selected features, not principal components: "
                "choose another select."
            )

    def add_features(self, inputs: Inputs) -> list[Feature]:
        return [] if inputs.has_other_sets else super().add_features(inputs)

    def learnt_transform(self, room: Room, classes: int, alone: bool, seed: int) -> Any:
        from crankwise.trainer.features.rocket_transform import RocketTransform

        bytes_each = BYTES_A_KERNEL + BYTES_A_KERNEL_AND_CLASS * classes
        return RocketTransform(
            kernels=self.kernels,
            mini=self.rocket == "minirocket",
            one_scale=alone,
            most_instructions=SHARE_OF_INSTRUCTIONS * room.instructions,
            most_kernels=SHARE_OF_FLASH * room.flash_bytes / bytes_each,
            random_state=seed,
        )
