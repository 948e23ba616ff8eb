"""What each command prints for people."""

from collections.abc import Iterable, Sequence
from itertools import groupby
from typing import Any

from rich import box
from rich.table import Table
from rich.text import Text

from crankwise.cli.terminal import Document, out

MAX_FILES_SHOWN = 20
MAX_CHANNELS_SHOWN = 60


def figure(value: float | None, form: str) -> str:
    return "-" if value is None else format(value, form)


def table(headings: Sequence[str], rows: Iterable[Sequence[Any]]) -> None:
    grid = Table(box=box.SIMPLE_HEAD, show_edge=False, pad_edge=False)
    for number, heading in enumerate(headings):
        grid.add_column(Text(heading), justify="right" if number else "left", overflow="fold")
    for row in rows:
        grid.add_row(*(Text(str(cell)) for cell in row))
    out.print(grid, soft_wrap=False)
    out.print()


def line(topic: str, text: str, style: str = "") -> None:
    out.print(Text.assemble((f"{topic:<10}", "bold"), (text, style)))


def notes(document: Document) -> None:
    for note in document.get("notes", []):
        line("Note", note, "yellow")


def _data_kind(document: Document) -> str:
    return " (simulated data)" if document["simulated"] else ""


def simulated(document: Document) -> None:
    line("Simulated", f"{document['runs']} runs")
    line("Next", f'crankwise build "{document["config"]}"')


def labelled(document: Document) -> None:
    files = document["files"]
    rows = [
        [
            file["file"],
            file["cycles"],
            figure(file["ca50"], ".1f"),
            figure(file["imep_bar"], ".2f"),
            figure(file["rpm"], ".0f"),
        ]
        for file in files[:MAX_FILES_SHOWN]
    ]
    rows += [[f"and {len(files) - len(rows)} more"]] * (len(files) > len(rows))
    table(["file", "cycles", "mean CA50, deg", "IMEP, bar", "rpm"], rows)
    efficiency = document["imep_by_ca50"]
    if efficiency["bands"] and not document["limits_deg"]:
        bands = (
            [f"{b['from_deg']:g} to {b['to_deg']:g}", b["cycles"], f"{b['imep_bar']:.2f}"]
            for b in efficiency["bands"]
        )
        table(["CA50, deg", "cycles", "mean IMEP, bar"], bands)
    counts = [f"{count} {name}" for name, count in document["classes"].items()]
    counts += [f"{document['unlabelled']} without a class"] * bool(document["unlabelled"])
    line("Cycles", f"{document['cycles']}{_data_kind(document)}: {', '.join(counts)}")
    if document["limits_deg"]:
        line("Uncertain", f"{document['uncertain']} cycles lie within 1° of a class limit")
    if falls := ", ".join(f"{loss} at {angle:g}°" for loss, angle in efficiency["falls"].items()):
        line("IMEP", f"within a run it has fallen by {falls}")
    if "plot" in efficiency:
        line(
            "Plot",
            efficiency["plot"]
            + " (for choosing [labels] ca50_limits_deg)" * (not document["limits_deg"]),
        )
    notes(document)
    line("Labels", document["labels"])


def _brief(value: Any) -> str:
    return f"{value:.3g}" if isinstance(value, float) else str(value)


def _test_scores(document: Document) -> None:
    test, model = document["test"], document["model"]
    out.print(
        f"{document['name']}: {test['cycles']} {document['records']} of {test['held_out']}{_data_kind(document)}\n",
        style="bold",
    )
    table(
        ["class", document["records"], "precision", "recall", "F1"],
        (
            [
                name,
                test["support"][name],
                *(figure(test[key][name], ".2f") for key in ("precision", "recall", "f1")),
            ]
            for name in document["classes"]
        ),
    )
    if cylinders := test.get("cylinders"):
        rows = (
            [
                own["cylinder"],
                f"{own['accuracy']:.1%}",
                f"{own['macro_f1']:.2f}",
                figure(own["ca50_rms_deg"], ".2f"),
            ]
            for own in cylinders
        )
        table(["cylinder", "accuracy", "macro F1", "CA50, deg RMS"], rows)
    spread = (
        " (95 %: {:.1%} to {:.1%})".format(*test["intervals"]["accuracy"])
        if test["intervals"]
        else ""
    )
    line(
        "Accuracy", f"{test['accuracy']:.1%} as integer C{spread}, macro F1 {test['macro_f1']:.2f}"
    )
    if test["ca50_rms_deg"] is not None:
        line("CA50", f"{test['ca50_rms_deg']:.2f}° RMS from the labelled one")
    if test["statuses"]:
        reasons = ", ".join(f"{count} {name}" for name, count in test["statuses"].items())
        line(
            "Withheld",
            f"no decision on {test['no_decision']:.1%}, which count as misses: {reasons}",
        )
    if baseline := document.get("baseline"):
        line(
            "Baseline",
            "the paper's six features: {accuracy:.1%}, macro F1 {macro_f1:.2f}".format(**baseline),
        )
    if tuning := document.get("tuning"):
        line(
            "Tuning",
            f"{tuning['trials']} trials chose "
            + ", ".join(f"{k} = {_brief(v)}" for k, v in tuning["parameters"].items()),
        )
    agreement = f"agrees with floating point on {model['agreement_with_float']:.2%}"
    agreement += "; emlearn takes a hard vote, where scikit-learn averages" * (
        model["backend"] == "emlearn"
    )
    line("Model", f"{model['kind']} on {len(model['features'])} features; {agreement}")
    notes(document)


def trained(document: Document) -> None:
    _test_scores(document)
    line("Saved", document["model_file"])


def generated(document: Document) -> None:
    line("Overflow", f"impossible for any input: {document['proof']['bounds']} bounds proved")
    line("Firmware", f"{document['firmware']} (include {document['header']})")


def verified(document: Document) -> None:
    found = document["verify"]
    line(
        "Verify",
        f"{found['mismatches']} mismatches in {found['cycles']} recorded and {found['hostile']} hostile inputs "
        f"({found['emulated']} also on {found['cpu']})",
        "red" if found["mismatches"] or found["edited"] else "green",
    )
    if found["streamed"]:
        line("", f"{found['streamed']} verdicts also came the whole way from time stamps")


def _costs(document: Document) -> None:
    time = document["timing"]
    share = time["share_of_cycle"]
    deadline = "no deadline, as the record has no known rate"
    if share is not None:
        period = f"the cycle at {time['max_rpm']:.0f} rpm" if time["max_rpm"] else "each window"
        deadline = f"at most {share:.1%} of {period}"
    line(
        "Time",
        f"{deadline} ({time['clock_mhz']:g} MHz {time['cpu']})",
        "red" if (share or 0) > 1 else "green",
    )
    timed = f" a firing, and {time['timed_instructions']:,} a cycle to resample" * bool(
        time["timed_instructions"]
    )
    line(
        "",
        f"{time['instructions_max']:,} instructions{timed}; an estimated {time['time_us']:,.0f} µs at most",
    )
    _memory(document["memory"])


def _memory(memory: Document) -> None:
    line(
        "Memory",
        f"{memory['flash_bytes']:,} B flash, {memory['ram_bytes']:,} B RAM ({memory['stack_bytes']} B of it stack)",
    )


def benched(document: Document) -> None:
    if "timing" not in document:
        return
    time = document["timing"]
    stages = time["instructions_by_stage"].items()
    table(
        ["stage", "instructions", "share"],
        ([s, f"{n:,}", f"{n / time['instructions_max']:.1%}"] for s, n in stages),
    )
    _costs(document)
    line(
        "Worst",
        "{instructions_max:,} instructions measured, an estimated {clock_cycles_max:,} clock cycles".format(
            **time
        ),
    )
    line(
        "Bound",
        "{instructions_bound:,} instructions, an estimated {clock_cycles_bound:,} clock cycles".format(
            **time
        ),
    )
    if streaming := time.get("streaming"):
        degrees = f" ({streaming['latency_deg']:.1f}° of crank)" if streaming["latency_deg"] else ""
        line("Block", "{block_us:,.0f} µs for {block_samples} samples".format(**streaming))
        line(
            "Latency",
            f"{streaming['latency_us']:,.0f} µs{degrees} from the last sample to the verdict",
        )
    line(
        "Host",
        "median {median:.1f} µs, p99 {p99:.1f} µs, worst {worst:.1f} µs".format(**time["host_us"]),
    )


def built(document: Document) -> None:
    _test_scores(document)
    verified(document)
    if "timing" in document:
        _costs(document)
    generated(document)
    line("Report", document["report"])


def compared(document: Document) -> None:
    out.print(
        f"{document['name']}{_data_kind(document)}: accuracy and macro F1 as integer C\n",
        style="bold",
    )
    splits = "random\n" + " ".join(
        f"{100 - 100 * share:g}/{100 * share:g}" for share in document["random_shares"]
    )
    for title, group in groupby(
        document["rows"], lambda row: f"{row['group']}: {row['features']}".removeprefix(": ")
    ):
        out.print(title, style="bold")
        table(
            ["model", "by run", splits, "instructions", "flash, B"],
            map(_compared_row, rows := list(group)),
        )
        for row in (row for row in rows if row["remark"]):
            line("Note", f"{row['name']}: {row['remark']}", "yellow")
    line(
        "Split",
        f"by run means {document['held_out']}; a random split shares runs with training, and flatters",
    )
    line("Table", document["table"])


def _compared_row(row: Document) -> list[str]:
    if "test" not in row:
        return [row["name"], *"----"]
    both = "{accuracy:.1%} {macro_f1:.2f}"
    form = (
        both if len(row["random"]) == 1 else "{accuracy:5.1%}"
    )  # several splits leave no room for F1
    scores = both.format(**row["test"]), " ".join(form.format(**found) for found in row["random"])
    return [
        row["name"],
        *scores,
        *(figure(row[key], ",") for key in ("instructions", "flash_bytes")),
    ]


def converted(document: Document) -> None:
    line(
        "Model",
        f"agrees with floating point on {document['model']['agreement_with_float']:.2%} of the rows",
    )
    verified(document)
    if "timing" in document:
        line("Time", "{instructions_max:,} instructions on {cpu}".format(**document["timing"]))
        _memory(document["memory"])
    generated(document)


def inspected(document: Document) -> None:
    channels = document["channels"]
    rows = [
        [
            f"{number} {c['name']}" if c["name"] != str(number) else number,
            c["unit"],
            " × ".join(map(str, c["shape"])),
            figure(c["sample_rate_hz"], ".6g"),
            *(figure(c[key], ".4g") for key in ("min", "mean", "max")),
            c["missing"] or "",
        ]
        for number, c in enumerate(channels[:MAX_CHANNELS_SHOWN], 1)
    ]
    rows += [[f"and {len(channels) - len(rows)} more"]] * (len(channels) > len(rows))
    table(["channel", "unit", "length", "rate, Hz", "min", "mean", "max", "gaps"], rows)
    if "plot" in document:
        line("Plot", document["plot"])


def initialised(document: Document) -> None:
    line("Config", f"{document['config']}, for {document['files']} files")
    if document["to_supply"]:
        line("Fill in", ", ".join(document["to_supply"]), "yellow")
    line("Next", f'crankwise {document["next"]} "{document["config"]}"')


def predicted(document: Document) -> None:
    rows = (
        [
            file["file"] + (f", cylinder {own['cylinder']}" if own is not file else ""),
            own["verdict"] or "none",
            *own["counts"].values(),
            own["no_decision"],
        ]
        for file in document["files"]
        for own in file.get("cylinders", [file])
    )
    table(["file", "mostly", *document["classes"], "no decision"], rows)
    line("Verdicts", document["predictions"])


def explained(document: Document) -> None:
    out.print(document["title"] + "\n", style="bold")
    rows = (
        [p["name"], f"{abs(p['weight']):.0%}", "for" if p["weight"] > 0 else "against"]
        for p in document["parts"][:10]
    )
    table(["part", "weight", "the verdict"], rows)
    doubt = "; the model is far from linear here, so trust the order more than the weights" * (
        document["fit"] < 0.5
    )
    line("Fit", f"the linear surrogate has R² {document['fit']:.2f}{doubt}")
    line("Plot", document["plot"])
