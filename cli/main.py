"""The commands and their options. Heavy modules are imported late, so that `--help` is instant."""

from collections.abc import Callable
from importlib import import_module
from pathlib import Path
from typing import Annotated, Any, Literal

import typer

from crankwise.cli import screens
from crankwise.cli.terminal import Document, finish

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
Runs = Annotated[int | None, typer.Option(min=1, max=5000, help="How many runs to simulate.")]
Cycles = Annotated[
    int | None, typer.Option(min=1, max=2000, help="How many cycles or windows in each run.")
]
Seed = Annotated[int, typer.Option(min=0)]
Decimal = Annotated[
    Literal[".", ","] | None, typer.Option(help="The decimal mark, where it is ambiguous.")
]
Files = Annotated[list[Path], typer.Argument(metavar="FILE...")]
Jobs = Annotated[
    int, typer.Option(min=-1, help="Processes for cross-validation and `compare`; 0 is one a core.")
]
Storage = Annotated[
    str | None, typer.Option(metavar="URL", help="An Optuna storage, to share or resume a search.")
]
DEFAULT_CONFIG = Path("crankwise.toml")


def _command(module: str) -> Any:
    return import_module(f"crankwise.project.{module}")


def _on_config(
    name: str, path: Path, *arguments: Any, storage: str | None = None, **options: Any
) -> Document:
    module, function = name.split(".")
    from crankwise.trainer.config import SettingError

    path = path / "crankwise.toml" if path.is_dir() else path
    try:
        config = _command("steps").open_config(path, storage)
        return getattr(_command(module), function)(config, *arguments, **options)
    except SettingError as error:
        raise SettingError(f"{path}: {error}") from None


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
    as_json: Json = False,
) -> None:
    """Simulate the HCCI study and build it."""

    def work() -> Document:
        from crankwise.project import simulation, steps

        config = simulation.simulate("hcci", folder, "npz", runs=runs, cycles=cycles, seed=seed)[
            "config"
        ]
        return steps.build(steps.open_config(Path(config)), jobs=-1)

    finish(work, screens.built, as_json)


@app.command()
def simulate(
    recipe: Annotated[
        str, typer.Argument(help="hcci, cylinder-cutoff, rail-pressure or engine-audio.")
    ],
    folder: Annotated[Path, typer.Argument(metavar="DIR")],
    runs: Runs = None,
    cycles: Cycles = None,
    misfires: Annotated[
        float | None, typer.Option(min=0, max=1, help="The share of cycles that misfire.")
    ] = None,
    cylinders: Annotated[
        int | None, typer.Option(help="How many, all heard at one sensor.")
    ] = None,
    sample_rate_hz: Annotated[
        float | None, typer.Option(help="Sample in time, beside a 60-2 wheel.")
    ] = None,
    ramp: Annotated[
        float | None, typer.Option(min=0, max=5000, help="rpm a second, in every third run.")
    ] = None,
    tooth_error_deg: Annotated[
        float | None, typer.Option(min=0, max=0.5, help="Of the wheel's machining.")
    ] = None,
    lost_teeth: Annotated[
        float | None, typer.Option(min=0, max=0.01, help="The share that go unseen.")
    ] = None,
    stacked: Annotated[
        bool, typer.Option("--stacked", help="rail-pressure: five speeds as five channels.")
    ] = False,
    form: Annotated[str | None, typer.Option("--format", help="npz or csv; sound is wav.")] = None,
    seed: Seed = 0,
    as_json: Json = False,
) -> None:
    """Write simulated recordings and a crankwise.toml for them."""

    def work() -> Document:
        from crankwise.project import simulation

        wheel = {
            "sample_rate_hz": sample_rate_hz,
            "tooth_error_deg": tooth_error_deg,
            "lost_teeth": lost_teeth,
        }
        engine = {
            "misfires": misfires,
            "cylinders": cylinders,
            "ramp": ramp,
            "stacked": stacked or None,
        }
        return simulation.simulate(
            recipe, folder, form, runs=runs, cycles=cycles, seed=seed, **engine, **wheel
        )

    finish(work, screens.simulated, as_json)


@app.command()
def inspect(
    file: Path,
    plot: Annotated[
        Path | None, typer.Option(metavar="PNG", help="Draw the channels into this file.")
    ] = None,
    decimal: Decimal = None,
    as_json: Json = False,
) -> None:
    """Show what a recording holds."""
    finish(lambda: _command("inspection").inspect(file, decimal, plot), screens.inspected, as_json)


@app.command()
def init(
    files: Files,
    out: Annotated[Path, typer.Option(help="Where to write the config.")] = DEFAULT_CONFIG,
    decimal: Decimal = None,
    as_json: Json = False,
) -> None:
    """Write a commented crankwise.toml for these recordings."""
    finish(lambda: _command("starter").init(files, out, decimal), screens.initialised, as_json)


@app.command()
def predict(
    config: Annotated[Path, typer.Argument(metavar="CONFIG")], files: Files, as_json: Json = False
) -> None:
    """Run the firmware on new recordings, into predictions.csv."""
    finish(lambda: _on_config("prediction.predict", config, files), screens.predicted, as_json)


@app.command()
def explain(
    config: ConfigPath = DEFAULT_CONFIG,
    file: Annotated[
        Path | None, typer.Argument(metavar="[FILE]", help="By default the first test run.")
    ] = None,
    cycle: Annotated[int | None, typer.Option(min=1, help="By default the first.")] = None,
    cylinder: Annotated[int, typer.Option(min=1)] = 1,
    stretches: Annotated[
        int | None, typer.Option(min=2, max=100, help="Weigh so many parts of the signal.")
    ] = None,
    as_json: Json = False,
) -> None:
    """Show which features or stretches of signal drove one cycle's verdict."""
    finish(
        lambda: _on_config("explanation.explain", config, file, cycle, cylinder, stretches),
        screens.explained,
        as_json,
    )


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
    decimal: Decimal = None,
    as_json: Json = False,
) -> None:
    """Turn a model file into verified integer C."""

    def work() -> Document:
        from crankwise.project import conversion

        return conversion.convert(
            model, data, name, out, cpu, decimal, trees=trees, flash_bytes=flash_bytes
        )

    finish(work, screens.converted, as_json)


@app.command()
def verify(
    config: ConfigPath = DEFAULT_CONFIG,
    cc: Annotated[
        str | None, typer.Option(metavar="COMMAND", help="Your own gcc or clang, with options.")
    ] = None,
    as_json: Json = False,
) -> None:
    """Check that the C gives the reference's bits, and export test vectors."""
    finish(lambda: _on_config("steps.verify", config, cc=cc), screens.verified, as_json)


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
    finish(
        lambda: _on_config("addresses.a2l", config, elf, result),
        lambda document: screens.line("A2L", document["a2l"]),
        as_json,
    )


def _step(name: str, show: Callable[[Document], None], summary: str) -> None:
    @app.command(name, help=summary)
    def command(config: ConfigPath = DEFAULT_CONFIG, as_json: Json = False) -> None:
        finish(lambda: _on_config(f"steps.{name}", config), show, as_json)


def _learning_step(module: str, name: str, show: Callable[[Document], None], summary: str) -> None:
    @app.command(name, help=summary)
    def command(
        config: ConfigPath = DEFAULT_CONFIG,
        jobs: Jobs = 0,
        storage: Storage = None,
        as_json: Json = False,
    ) -> None:
        finish(
            lambda: _on_config(f"{module}.{name}", config, jobs or -1, storage=storage),
            show,
            as_json,
        )


_step("label", screens.labelled, "Cut cycles and label them, into labels.csv.")
_learning_step(
    "steps", "train", screens.trained, "Train a model and score it on unseen runs, into model.json."
)
_step("generate", screens.generated, "Prove that the model cannot overflow, and write its C.")
_step("bench", screens.benched, "Measure time and memory against the engine cycle.")
_learning_step("steps", "build", screens.built, "Label, train, generate, verify, bench and report.")
_learning_step(
    "comparison", "compare", screens.compared, "Set models and feature sets side by side."
)


def main() -> None:
    app(prog_name="crankwise")
