"""Why the firmware gives no decision. The header, the A2L and the DBC all take their names from here."""

from enum import IntEnum


class Status(IntEnum):
    meaning: str

    def __new__(cls, value: int, meaning: str = "") -> "Status":
        status = int.__new__(cls, value)
        status._value_, status.meaning = value, meaning
        return status

    OK = 0, "there is a verdict"
    NOT_INITIALISED = 1, "init has not succeeded on this state"
    BAD_CALIBRATION = 2, "the calibration is another model's, or out of range"
    SELF_TEST_FAILED = 3, "the built-in known answer came out wrong"
    NOT_BEGUN = 4, "no record is in progress"
    MISSING_SAMPLES = 5, "samples are missing"
    EXTRA_SAMPLES = 6, "more than a record's samples were fed"
    NO_SUCH_CYLINDER = 7, "the engine has no such cylinder"
    NO_MODEL = 8, "training had no labels for this cylinder"
    FLAT_SIGNAL = 9, "the signal is flat"
    CLIPPED_SIGNAL = 10, "the signal is clipped"
    STUCK_SIGNAL = 11, "the signal is stuck"
    NOISY_SIGNAL = 12, "the signal is mere noise"
    SPEED_OUT_OF_RANGE = 13, "the speed is well outside the trained range"
    IMPLAUSIBLE_FEATURES = 14, "a feature is far outside what training saw"
    TOOTH_FAULT = 15, "teeth are lost or spurious"
    POLLED_LATE = 16, "the samples or teeth were overwritten before poll came"


STATUSES_WITHOUT_SIGNAL = tuple(Status)[: Status.NOT_BEGUN]
