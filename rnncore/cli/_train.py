import io
import itertools
import signal
import sys
import threading
import time
from pathlib import Path
from typing import Any

import click

from .. import analysis, data
from ..data._tables._limits import LIMITS
from ..data._uses import READING_OPTIONS, TASK_OPTIONS, choose_use, read_for, task_for
from ..errors import DataError
from ..training import Run, load
from ..training._settings import RULES
from ._options import data_options, flag_of, given_options, setting_options
from ._output import check_destination, echo_json, plain_errors
from ._report import echo_text, notes_of, report_on
from ._sweep import run_sweep

_FILE = click.Path(dir_okay=False, path_type=Path)
_AFTER_TRAINING = ("out", "export", "predict", "labelled", "predictions", "prompt", "temperature")


@setting_options
@data_options
@click.command(epilog=f"The tasks are {', '.join(data.TASKS)}.")
@click.argument("source", metavar="TASK|FILE")
@click.option(
    "--use",
    type=click.Choice(list(TASK_OPTIONS)),
    help="What to do with a file. By default the other options, or else the file, tell.",
)
@click.option("--out", type=_FILE, help="Save the run here (.npz).")
@click.option("--export", type=_FILE, help="Save the model for another tool (.onnx, .safetensors).")
@click.option("--predict", type=_FILE, help="Predict on this file, not on the test data.")
@click.option("--labelled/--no-labelled", default=None, help="Whether that file has labels.")
@click.option("--predictions", type=_FILE, help="Save the predictions here (.csv).")
@click.option("--prompt", default="", help="How a text model's sample starts.")
@click.option("--temperature", type=click.FloatRange(0, 100), default=0.8, help="How wild it is.")
@click.option("--vary", multiple=True, metavar="SETTING=A,B", help="Compare these, over seeds.")
@click.option("--seeds", type=int, help="How many seeds to compare over. Default with --vary: 5.")
@click.option(
    "--folder",
    type=click.Path(file_okay=False, path_type=Path),
    help="Keep a comparison's runs here, so that it can resume.",
)
@click.option("--json", "as_json", is_flag=True, help="Print the result as JSON.")
def train(source: str, as_json: bool, **options: Any) -> None:
    """Train on a task or a file (- is standard input), or resume a saved run (.npz)."""
    wanted = {name: options.pop(name) for name in _AFTER_TRAINING}
    given = given_options(options)
    with plain_errors():
        is_saved = source.lower().endswith(".npz")
        if wanted["prompt"] and not (is_saved or source in data.TASKS):
            given["prompt"] = wanted["prompt"]  # it tells what the file is for
        if given.keys() & {"vary", "seeds", "folder"} and not is_saved:
            _compare(source, given, wanted, as_json)
        if is_saved and wanted["predict"]:  # reading flags can only be meant for that file
            flags = *READING_OPTIONS["forecast"], "repeats"
            wanted["reading"] = {name: given.pop(name) for name in flags if name in given}
        run = _resumed(source, given) if is_saved else _new(source, given)
        _check_outputs(run, source, wanted)
        for note in notes_of(run.task):
            click.echo(f"Note: {note}", err=True)
        started = time.perf_counter()
        steps_left = 0 if run.status == "diverged" else _train(run, given.get("steps"))
        seconds = round(time.perf_counter() - started, 3)
        if unfinished := steps_left or run.status == "paused":
            wanted["out"] = wanted["out"] or _unused_name(run)
        _conclude(run, wanted, as_json, seconds)
        if unfinished:
            click.echo(_how_to_go_on(run, wanted["out"], steps_left), err=True)
    sys.exit(130 if unfinished else int(run.status == "diverged"))


def _new(source: str, given: dict[str, Any]) -> Run:
    return Run(_task(source, given), **_settings(given))


def _compare(source: str, given: dict[str, Any], wanted: dict[str, Any], as_json: bool) -> None:
    for name in ("out", "export", "predict", "predictions"):
        if wanted[name]:
            raise click.ClickException(f"--{name} is for a single run. --folder keeps them all.")
    plan = given.pop("vary", []), given.pop("seeds", 5), given.pop("folder", None)
    run_sweep(_task(source, given), _settings(given), *plan, as_json)


def _settings(given: dict[str, Any]) -> dict[str, Any]:
    return {name: value for name, value in given.items() if name in RULES}


def _task(source: str, given: dict[str, Any]) -> data.Task:
    options = {name: value for name, value in given.items() if name not in RULES}
    if source in data.TASKS:
        return data.get_task(source, **options)
    if source != "-" and not Path(source).is_file():
        raise click.ClickException(f"{source!r} is not a file or a task ({', '.join(data.TASKS)}).")
    name = "" if source == "-" else Path(source).name
    file = Path(source) if name else sys.stdin.buffer.read(LIMITS["bytes"] + 1)
    use, reason, content = options.pop("use", None), "", None
    if use is None:
        use, reason = _implied_use(options)
    if use is None:
        choice = choose_use(file, name, options)
        use, reason, content = choice.use, choice.reason, choice.data
    if isinstance(content, DataError):
        raise content
    for option, value in options.items():
        if use not in _uses_of(option, value):
            why = f", which was chosen because {reason}" if reason else ""
            hint = " Use --context." * (option == "length")
            raise click.ClickException(
                f"{flag_of(option)} does not go with --use {use}{why}.{hint}"
            )
    if reason:
        click.echo(f"Chose --use {use}, because {reason}.", err=True)
    return task_for(use, content or read_for(use, file, name, options), name, options)


def _implied_use(options: dict[str, Any]) -> tuple[str | None, str]:
    """The use of an option that has only one, and the reason."""
    for option in sorted(options, key=lambda option: option != "label"):
        if len(uses := _uses_of(option, options[option])) == 1:
            return uses[0], f"{flag_of(option)} is given"
    return None, ""


def _uses_of(option: str, value: Any) -> list[str]:
    if option == "prompt":
        return ["text"]
    if option == "time" and value is False:
        return ["forecast", "classify"]
    return [use for use in TASK_OPTIONS if option in TASK_OPTIONS[use] | READING_OPTIONS[use]]


def _resumed(source: str, given: dict[str, Any]) -> Run:
    fixed = [name for name in given if name not in ("steps", "backend")]
    if fixed:
        raise click.ClickException(
            f"A saved run keeps its settings, so {flag_of(fixed[0])} cannot be given. "
            "It takes --steps (how many more) and --backend."
        )
    return load(source, backend=given.get("backend"))


def _check_outputs(run: Run, source: str, wanted: dict[str, Any]) -> None:
    """Before the work, so that no result is lost to a typing mistake."""
    check_destination(wanted["out"])
    check_destination(wanted["predictions"], "--predictions", ".csv")
    check_destination(wanted["export"], "--export", ".onnx", ".safetensors", ".npz", ".pt")
    if wanted["export"]:  # the format may need a library that is not installed
        run.export(io.BytesIO(), name=wanted["export"].name)
    for name in ("predict", "predictions"):
        if wanted[name] and not isinstance(run.task, data.Forecast | data.Classify):
            raise click.ClickException(f"--{name} is for forecasts and for classifying.")
    if wanted["predict"] and not wanted["predict"].is_file():
        raise click.ClickException(f"There is no file {wanted['predict']} to predict on.")
    taken = {Path(path).resolve() for path in (source, wanted["predict"], wanted["out"]) if path}
    for name in ("predictions", "export"):
        if wanted[name] and wanted[name].resolve() in taken:
            raise click.ClickException(f"--{name} would overwrite {wanted[name]}.")
    if wanted["predict"] and not wanted["out"] and _planned_steps(run):
        _predictions(run, wanted)  # or a file that cannot be read would cost the whole run


def _conclude(run: Run, wanted: dict[str, Any], as_json: bool, seconds: float) -> None:
    """Save first, and report whatever fails: neither must cost the other."""
    extras: dict[str, Any] = {"seconds": seconds}
    predictions = None
    try:
        if out := wanted["out"]:
            run.save(out)
            extras["saved"] = str(out)
        if wanted["export"]:
            run.export(wanted["export"])
        predictions = _predictions(run, wanted)
        for note in predictions.notes if predictions else ():
            click.echo(f"Note: {note}", err=True)
        if predictions and wanted["predictions"]:
            predictions.to_csv(wanted["predictions"])
        if isinstance(run.task, data.Text):
            prompt, temperature = wanted["prompt"], wanted["temperature"]
            extras["sample"] = analysis.generate(run, prompt, 300, temperature, run.settings.seed)
    finally:
        report = report_on(run, predictions) | extras
        echo_json(report) if as_json else echo_text(run, report, predictions)


def _how_to_go_on(run: Run, out: Path, steps_left: int) -> str:
    steps = "" if steps_left in (0, _planned_steps(run)) else f" --steps {steps_left}"
    return f'To go on: rnncore train "{out}"{steps} --out "{out}"'


def _unused_name(run: Run) -> Path:
    paths = (Path(f"{run.task.name}-paused-{number}.npz") for number in itertools.count(1))
    return next(path for path in paths if not path.exists())


def _predictions(
    run: Run, wanted: dict[str, Any]
) -> analysis.Backtest | analysis.Classified | None:
    file, reading = wanted["predict"], wanted.get("reading", {})
    if isinstance(run.task, data.Forecast):
        return analysis.predict_file(run, file, **reading) if file else analysis.backtest(run)
    if not isinstance(run.task, data.Classify):
        return None
    if file:
        return analysis.predict_file(run, file, labelled=wanted["labelled"], **reading)
    return analysis.classify(run)


def _planned_steps(run: Run) -> int:
    return 0 if run.status == "finished" else run.settings.steps - run.step


def _train(run: Run, steps: int | None) -> int:
    """Ctrl-C pauses after the step in progress. Returns how many steps that left undone."""
    steps = _planned_steps(run) if steps is None else steps
    stop = run.step + steps
    interrupted = threading.Event()
    usual_handler = signal.signal(signal.SIGINT, lambda *_: interrupted.set())
    bar: Any = click.progressbar(
        length=steps,
        label="Training",
        file=sys.stderr,
        show_pos=True,
        item_show_func=lambda loss: loss or "starting (the first run compiles kernels)",
        update_min_steps=max(steps // 100, 1),
        width=24,
    )

    def on_step(run: Run) -> bool:
        bar.update(1, f"validation loss {run.snapshots[-1].loss:.3g}")
        return interrupted.is_set()

    try:
        with bar:
            run.resume(steps, on_step)
    finally:
        signal.signal(signal.SIGINT, usual_handler)
    return stop - run.step if interrupted.is_set() and run.status != "diverged" else 0
