"""The commands and their options. Each calls one method of `Project`, and prints its result."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Literal

import typer

from crankwise.cli.terminal import finish, track

if TYPE_CHECKING:
    from crankwise.project import Project

app = typer.Typer(
    help="Engine recordings in, verified integer-only C for an ECU out.",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
)

ConfigPath = Annotated[
    Path, typer.Argument(metavar="[CONFIG]", help="The config file, or its folder.")
]
Json = Annotated[bool, typer.Option("--json", help="Print one JSON document.")]
Runs = Annotated[int | None, typer.Option(help="How many runs to simulate.")]
Cycles = Annotated[int | None, typer.Option(help="How many cycles or windows in each run.")]
Seed = Annotated[int, typer.Option(help="The same seed gives the same recordings.")]
Decimal = Annotated[
    Literal[".", ","] | None, typer.Option(help="The decimal mark, where it is ambiguous.")
]
Encoding = Annotated[
    str | None,
    typer.Option(metavar="NAME", help="Of a text file that is not UTF-8, such as windows-1252."),
]
TimeUnit = Annotated[
    str | None,
    typer.Option(metavar="UNIT", help="Of time stamps that state none: s, ms, us or ns."),
]
NamedConfig = Annotated[
    Path, typer.Argument(metavar="CONFIG", help="The config file, or its folder.")
]
Files = Annotated[list[Path], typer.Argument(metavar="FILE...")]
Jobs = Annotated[
    int, typer.Option(min=-1, help="How many processes to work in; 0 is one for each core.")
]
Storage = Annotated[
    str | None, typer.Option(metavar="URL", help="An Optuna storage, to share or resume a search.")
]
Calibration = Annotated[
    Path | None, typer.Option(metavar="FILE", help="A calibration.json, as `calibrate` writes it.")
]
Counts = Annotated[bool, typer.Option("--counts", help="The signal is an ECU's log in ADC counts.")]
DEFAULT_CONFIG = Path("crankwise.toml")


def _api() -> "type[Project]":
    """Imported late, so that `--help` is instant."""
    from crankwise.project import Project

    return Project


def _open(config: Path) -> "Project":
    return _api().open(config, progress=track)


def _print_version(wanted: bool) -> None:
    if wanted:
        from importlib.metadata import version

        typer.echo(f"crankwise {version('crankwise')}")
        raise typer.Exit


@app.callback()
def _options(
    version: Annotated[
        bool, typer.Option("--version", callback=_print_version, is_eager=True)
    ] = False,
) -> None:
    pass


@app.command()
def demo(
    folder: Annotated[Path, typer.Argument(metavar="[DIR]")] = Path("demo"),
    runs: Runs = None,
    cycles: Cycles = None,
    seed: Seed = 0,
    jobs: Jobs = 0,
    as_json: Json = False,
) -> None:
    """Simulate the HCCI study and build it."""
    finish(
        lambda: _api().demo(folder, runs=runs, cycles=cycles, seed=seed, jobs=jobs, progress=track),
        as_json,
    )


@app.command()
def simulate(
    recipe: Annotated[
        str, typer.Argument(help="hcci, cylinder-cutoff, rail-pressure or engine-audio.")
    ],
    folder: Annotated[Path, typer.Argument(metavar="DIR")],
    runs: Runs = None,
    cycles: Cycles = None,
    misfires: Annotated[
        float | None, typer.Option(help="The share of cycles that misfire.")
    ] = None,
    cylinders: Annotated[
        int | None, typer.Option(help="How many, all heard at one sensor.")
    ] = None,
    sample_rate_hz: Annotated[
        float | None, typer.Option(help="Sample in time, beside a trigger wheel.")
    ] = None,
    ramp: Annotated[float | None, typer.Option(help="rpm a second, in every third run.")] = None,
    knock: Annotated[
        float | None, typer.Option(help="The chance that a typical burn knocks.")
    ] = None,
    fuel_cuts: Annotated[
        float | None, typer.Option(help="The share of runs that end with the fuel cut.")
    ] = None,
    road_nm: Annotated[float | None, typer.Option(help="RMS torque from the road.")] = None,
    wheel: Annotated[
        str | None, typer.Option(help="As in crankwise.toml; 60-2 by default.")
    ] = None,
    campaign: Annotated[
        int | None, typer.Option(help="As many other runs of the same engine.")
    ] = None,
    wheel_seed: Annotated[
        int | None, typer.Option(help="Another wheel on the same engine.")
    ] = None,
    tooth_error_deg: Annotated[float | None, typer.Option(help="Of the wheel's machining.")] = None,
    lost_teeth: Annotated[float | None, typer.Option(help="The share that go unseen.")] = None,
    stacked: Annotated[
        bool, typer.Option("--stacked", help="rail-pressure: five speeds as five channels.")
    ] = False,
    file_format: Annotated[
        str | None, typer.Option("--format", help="npz or csv; sound is wav.")
    ] = None,
    seed: Seed = 0,
    as_json: Json = False,
) -> None:
    """Write simulated recordings and a crankwise.toml for them."""
    finish(
        lambda: _api().simulate(
            recipe,
            folder,
            format=file_format,
            progress=track,
            runs=runs,
            cycles=cycles,
            misfires=misfires,
            cylinders=cylinders,
            sample_rate_hz=sample_rate_hz,
            ramp=ramp,
            knock=knock,
            fuel_cuts=fuel_cuts,
            road_nm=road_nm,
            wheel=wheel,
            campaign=campaign,
            wheel_seed=wheel_seed,
            tooth_error_deg=tooth_error_deg,
            lost_teeth=lost_teeth,
            stacked=stacked or None,
            seed=seed,
        ),
        as_json,
    )


@app.command()
def inspect(
    file: Path,
    plot: Annotated[
        Path | None, typer.Option(metavar="PNG", help="Draw the channels into this file.")
    ] = None,
    decimal: Decimal = None,
    encoding: Encoding = None,
    time_unit: TimeUnit = None,
    as_json: Json = False,
) -> None:
    """Show what a recording holds."""
    finish(
        lambda: _api().inspect(
            file, plot=plot, decimal=decimal, encoding=encoding, time_unit=time_unit
        ),
        as_json,
    )


@app.command()
def init(
    files: Files,
    out: Annotated[Path, typer.Option(help="Where to write the config.")] = DEFAULT_CONFIG,
    decimal: Decimal = None,
    encoding: Encoding = None,
    time_unit: TimeUnit = None,
    as_json: Json = False,
) -> None:
    """Write a commented crankwise.toml for these recordings."""
    finish(
        lambda: _api().init(
            files, out=out, decimal=decimal, encoding=encoding, time_unit=time_unit
        ),
        as_json,
    )


@app.command()
def label(config: ConfigPath = DEFAULT_CONFIG, jobs: Jobs = 0, as_json: Json = False) -> None:
    """Cut cycles and label them, into labels.csv."""
    finish(lambda: _open(config).labelling(jobs=jobs), as_json)


@app.command()
def train(
    config: ConfigPath = DEFAULT_CONFIG,
    jobs: Jobs = 0,
    storage: Storage = None,
    as_json: Json = False,
) -> None:
    """Train a model and score it on unseen runs, into model.json."""
    finish(lambda: _open(config).train(jobs=jobs, storage=storage), as_json)


@app.command()
def generate(config: ConfigPath = DEFAULT_CONFIG, as_json: Json = False) -> None:
    """Prove that the model cannot overflow, and write its C."""
    finish(lambda: _open(config).generate(), as_json)


@app.command()
def verify(
    config: ConfigPath = DEFAULT_CONFIG,
    cc: Annotated[
        str | None, typer.Option(metavar="COMMAND", help="Your own gcc or clang, with options.")
    ] = None,
    as_json: Json = False,
) -> None:
    """Check that the C gives the reference's bits, and export test vectors."""
    finish(lambda: _open(config).verify(cc=cc), as_json)


@app.command()
def bench(config: ConfigPath = DEFAULT_CONFIG, as_json: Json = False) -> None:
    """Measure time and memory against the engine cycle."""
    finish(lambda: _open(config).bench(), as_json)


@app.command()
def build(
    config: ConfigPath = DEFAULT_CONFIG,
    jobs: Jobs = 0,
    storage: Storage = None,
    as_json: Json = False,
) -> None:
    """Label, train, generate, verify, bench and report."""
    finish(lambda: _open(config).build(jobs=jobs, storage=storage), as_json)


@app.command()
def compare(
    config: ConfigPath = DEFAULT_CONFIG,
    jobs: Jobs = 0,
    storage: Storage = None,
    as_json: Json = False,
) -> None:
    """Set models and feature sets side by side."""
    finish(lambda: _open(config).compare(jobs=jobs, storage=storage), as_json)


@app.command()
def predict(
    config: NamedConfig,
    files: Files,
    calibration: Calibration = None,
    counts: Counts = False,
    as_json: Json = False,
) -> None:
    """Run the firmware on new recordings, into predictions.csv."""
    finish(lambda: _open(config).prediction(files, calibration=calibration, counts=counts), as_json)


@app.command()
def evaluate(
    config: NamedConfig,
    files: Files,
    calibration: Calibration = None,
    counts: Counts = False,
    as_json: Json = False,
) -> None:
    """Score the firmware on new recordings that have pressure or labels."""
    finish(lambda: _open(config).evaluate(files, calibration=calibration, counts=counts), as_json)


@app.command()
def calibrate(
    config: NamedConfig, files: Files, counts: Counts = False, as_json: Json = False
) -> None:
    """Fit gain, polarity and angle for another sensor or ECU, into calibration.json."""
    finish(lambda: _open(config).calibrate(files, counts=counts), as_json)


@app.command()
def explain(
    config: ConfigPath = DEFAULT_CONFIG,
    file: Annotated[
        Path | None, typer.Argument(metavar="[FILE]", help="By default the first test run.")
    ] = None,
    cycle: Annotated[int | None, typer.Option(min=1, help="By default the first.")] = None,
    cylinder: Annotated[int, typer.Option(min=1)] = 1,
    stretches: Annotated[
        int | None, typer.Option(help="Weigh so many parts of the signal.")
    ] = None,
    as_json: Json = False,
) -> None:
    """Show which features or stretches of signal drove one cycle's verdict."""
    finish(
        lambda: _open(config).explain(file, cycle=cycle, cylinder=cylinder, stretches=stretches),
        as_json,
    )


@app.command()
def a2l(
    elf: Annotated[Path, typer.Option(metavar="FILE", help="Your linked image.")],
    config: ConfigPath = DEFAULT_CONFIG,
    result: Annotated[
        str | None, typer.Option(metavar="SYMBOL", help="By default <name>_last_result.")
    ] = None,
    as_json: Json = False,
) -> None:
    """Write the A2L with the addresses of your own image."""
    finish(lambda: _open(config).a2l(elf, result=result), as_json)


@app.command()
def convert(
    model: Annotated[Path, typer.Argument(help="An ONNX, XGBoost or LightGBM file.")],
    data: Annotated[Path, typer.Option(metavar="FILE", help="A table or .npy of typical inputs.")],
    name: Annotated[str, typer.Option(help="The prefix of every C file and symbol.")] = "model",
    out: Annotated[Path, typer.Option(metavar="DIR")] = Path("firmware"),
    cpu: Annotated[str, typer.Option(help="The CPU on which to verify and measure.")] = "cortex-m4",
    trees: Annotated[str, typer.Option(help="inline for speed, table for size, or auto.")] = "auto",
    flash_bytes: Annotated[
        int | None, typer.Option(min=1, help="Refuse a model that needs more.")
    ] = None,
    weight_bits: Annotated[
        int | None, typer.Option(help="Of a network: 8 or 16. By default 8 if they agree.")
    ] = None,
    min_agreement: Annotated[
        float, typer.Option(min=0, max=1, help="Refuse a result that agrees less often.")
    ] = 0.995,
    decimal: Decimal = None,
    encoding: Encoding = None,
    as_json: Json = False,
) -> None:
    """Turn a model file into verified integer C."""
    finish(
        lambda: _api().convert(
            model,
            data,
            name=name,
            out=out,
            cpu=cpu,
            trees=trees,
            flash_bytes=flash_bytes,
            weight_bits=weight_bits,
            min_agreement=min_agreement,
            decimal=decimal,
            encoding=encoding,
        ),
        as_json,
    )


def main() -> None:
    app(prog_name="crankwise")
