"""Why the firmware gives no decision. The header, guide, A2L and DBC all take this from here."""

from enum import IntEnum

_FIX_THE_CALLS = "Fix the calling code."
_SKIP_THE_CYCLE = "Hold the last decision for this cycle."
_SUSPECT_THE_SENSOR = "Hold. If it lasts, set a sensor fault and go open loop."


class Status(IntEnum):
    """Released statuses keep their names and numbers, so a new one goes at the end."""

    meaning: str
    advice: str
    """What it asks of the ECU."""

    def __new__(cls, value: int, meaning: str = "", advice: str = "") -> "Status":
        status = int.__new__(cls, value)
        status._value_ = value
        status.meaning = meaning
        status.advice = advice
        return status

    OK = 0, "there is a verdict", "Use the result."
    NOT_INITIALISED = 1, "init has not succeeded on this state", "Call init, and check its status."
    BAD_CALIBRATION = (
        2,
        "the calibration is another model's, or out of range",
        "Go open loop until the calibration is put right.",
    )
    SELF_TEST_FAILED = (
        3,
        "the built-in known answer came out wrong",
        "Use no verdict: the code or its tables are damaged, or miscompiled.",
    )
    NOT_BEGUN = 4, "no record is in progress", _FIX_THE_CALLS
    MISSING_SAMPLES = 5, "samples are missing", f"{_SKIP_THE_CYCLE} If it recurs, check the driver."
    EXTRA_SAMPLES = 6, "more than a record's samples were fed", _FIX_THE_CALLS
    NO_SUCH_CYLINDER = 7, "the engine has no such cylinder", _FIX_THE_CALLS
    NO_MODEL = 8, "training had no labels for this cylinder", "Run this cylinder open loop."
    FLAT_SIGNAL = 9, "the signal is flat", _SUSPECT_THE_SENSOR
    CLIPPED_SIGNAL = 10, "the signal is clipped", _SUSPECT_THE_SENSOR
    STUCK_SIGNAL = 11, "the signal is stuck", _SUSPECT_THE_SENSOR
    NOISY_SIGNAL = 12, "the signal is mere noise", _SUSPECT_THE_SENSOR
    SPEED_OUT_OF_RANGE = (
        13,
        "the speed is well outside the trained range",
        "Run open loop at this speed. It is no fault.",
    )
    IMPLAUSIBLE_FEATURES = 14, "a feature is far outside what training saw", _SUSPECT_THE_SENSOR
    TOOTH_FAULT = (
        15,
        "teeth are lost or spurious",
        f"{_SKIP_THE_CYCLE} If it recurs, set a fault of the crank or cam sensor.",
    )
    POLLED_LATE = (
        16,
        "the samples or teeth were overwritten before poll came",
        f"{_SKIP_THE_CYCLE} If it recurs, poll more often.",
    )
    UNFAMILIAR_SIGNAL = (
        17,
        "the signal does not look like this engine",
        "Hold. If it lasts, go open loop. Check the wiring, polarity, gain and cam signal.",
    )
    LANDMARK_MISSING = (
        18,
        "the valve landmark is not in the signal",
        "Hold. If it lasts, go open loop, and check the sensor and the cam signal.",
    )
    LANDMARK_MOVED = (
        19,
        "the valve landmark has moved, so the crank angle is in doubt",
        "Go open loop. Check the wheel's position, the cam timing and the driver for lost blocks.",
    )
    LANDMARK_CHANGED = (
        20,
        "the valve landmark sounds different, so the sensor or its filter has changed",
        "Go open loop. Check the sensor's mounting, the input filter and the calibrated gain.",
    )
    SPIKE_IN_SIGNAL = (
        21,
        "the signal has a spike or a sudden edge",
        f"{_SKIP_THE_CYCLE} If it recurs, check the sensor's cable and its shield.",
    )
    BURN_NOT_HEARD = (
        22,
        "recent burns came far too early, and this one is too faint to place",
        "Hold, and retard the burn on the cycles that give a bound. It is no fault of the sensor.",
    )


STATUSES_WITHOUT_SIGNAL = tuple(Status)[: Status.NOT_BEGUN]
