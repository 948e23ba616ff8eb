"""The values that every program knows by name."""

SAMPLES = "samples"
"""ADC counts of 16 bits, with the channels interleaved."""
RPM = "rpm"
CYLINDER = "cylinder"
"""Counted from 1."""
FEATURES = "features"
"""The front end's last stage, and the model's input."""
STATUS = "status"
"""The record's `Status`, which the monitors can read."""
ANGLE = "angle_centideg"
"""The parameter that says how much later events come in the ECU's records than on the bench."""
CLASS_INDEX = "class_index"
"""The field of the result that holds the class."""
LANDMARK_ANGLE = "landmark_centideg"
"""The readout that tells how late the landmark has been coming."""

RESERVED = {SAMPLES, RPM, CYLINDER, FEATURES, STATUS, "model_id"}


def numbered_names(count: int) -> list[str]:
    """For a converted model's inputs, where they have no names of their own."""
    return [f"x{column}" for column in range(count)]
