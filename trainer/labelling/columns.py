"""The numeric columns of `labels.csv`, each of which a model can learn to estimate."""

from dataclasses import dataclass


@dataclass(frozen=True)
class FixedUnit:
    """A unit of the firmware's integers."""

    name: str
    """As it ends the name of a C field."""
    step: float
    """What one count is worth, in `unit`."""
    unit: str


# In 16 bits, these reach 327°, 327 bar, 32 bar, 327 bar/°, 32 kJ and 32,767 rpm.
CENTIDEG = FixedUnit("centideg", 0.01, "deg")
CENTIBAR = FixedUnit("centibar", 0.01, "bar")
MILLIBAR = FixedUnit("millibar", 0.001, "bar")
CENTIBAR_PER_DEG = FixedUnit("centibar_per_deg", 0.01, "bar/deg")
JOULE = FixedUnit("joule", 1.0, "J")
RPM = FixedUnit("rpm", 1.0, "rpm")


@dataclass(frozen=True)
class Column:
    """A quantity with a value for each cycle."""

    name: str
    """Its heading in `labels.csv`, and its name under `[model] estimate`."""
    title: str
    """Short enough for an axis."""
    meaning: str
    stem: str
    """How the names of its C fields start."""
    fixed: FixedUnit
    needs_burn: bool = False
    """A misfire has no such value."""
    knee: float | None = None
    """For a quantity that is never negative: above this it scatters by a share of itself."""

    @property
    def noun(self) -> str:
        """The title within a sentence, such as "net IMEP"."""
        starts_with_a_word = self.title[1:2].islower() and self.title != self.name
        if not starts_with_a_word:
            return self.title
        return self.title[0].lower() + self.title[1:]

    @property
    def unit(self) -> str:
        return self.fixed.unit

    @property
    def step(self) -> float:
        """What one count of its C fields is worth, in `unit`."""
        return self.fixed.step

    @property
    def field(self) -> str:
        """The field of the C result that holds the estimate, such as `ca50_centideg`."""
        return f"{self.stem}_{self.fixed.name}"

    @property
    def sd_field(self) -> str:
        """The field that holds the estimate's standard deviation, such as `ca50_sd_centideg`."""
        return f"{self.stem}_sd_{self.fixed.name}"


_COLUMNS = (
    Column(
        name="ca50",
        title="CA50",
        meaning="crank angle after TDC at which half of the heat is released",
        stem="ca50",
        fixed=CENTIDEG,
        needs_burn=True,
    ),
    Column(
        name="imep_bar",
        title="Net IMEP",
        meaning="indicated mean effective pressure over the whole cycle",
        stem="imep",
        fixed=CENTIBAR,
    ),
    Column(
        name="rpm",
        title="Speed",
        meaning="mean engine speed over the cycle",
        stem="speed",
        fixed=RPM,
    ),
    Column(
        name="ca10",
        title="CA10",
        meaning="crank angle after TDC at which 10 percent of the heat is released",
        stem="ca10",
        fixed=CENTIDEG,
        needs_burn=True,
    ),
    Column(
        name="ca90",
        title="CA90",
        meaning="crank angle after TDC at which 90 percent of the heat is released",
        stem="ca90",
        fixed=CENTIDEG,
        needs_burn=True,
    ),
    Column(
        name="heat_j",
        title="Heat released",
        meaning="apparent heat released by the burn",
        stem="heat",
        fixed=JOULE,
    ),
    Column(
        name="peak_bar",
        title="Peak pressure",
        meaning="highest cylinder pressure",
        stem="peak",
        fixed=CENTIBAR,
    ),
    Column(
        name="peak_deg",
        title="Angle of peak pressure",
        meaning="crank angle after TDC of the highest cylinder pressure",
        stem="peak_angle",
        fixed=CENTIDEG,
    ),
    Column(
        name="burn_duration_deg",
        title="Burn duration",
        meaning="crank angle from CA10 to CA90",
        stem="burn_duration",
        fixed=CENTIDEG,
        needs_burn=True,
    ),
    Column(
        name="max_rise_bar_deg",
        title="Maximum pressure rise rate",
        meaning="steepest rise of the cylinder pressure, without its ringing",
        stem="max_rise",
        fixed=CENTIBAR_PER_DEG,
    ),
    Column(
        name="imep_gross_bar",
        title="Gross IMEP",
        meaning="indicated mean effective pressure of the compression and expansion strokes",
        stem="imep_gross",
        fixed=CENTIBAR,
    ),
    Column(
        name="pmep_bar",
        title="PMEP",
        meaning="pumping mean effective pressure: net less gross IMEP",
        stem="pmep",
        fixed=MILLIBAR,
    ),
    Column(
        name="knock_bar",
        title="Knock amplitude",
        meaning="largest amplitude of the ringing of the cylinder pressure",
        stem="knock",
        fixed=CENTIBAR,
        knee=1.0,
    ),
)

COLUMNS = {column.name: column for column in _COLUMNS}
"""By name, in the order of `labels.csv`. A user's own table may bring further columns."""
