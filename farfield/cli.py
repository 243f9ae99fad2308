"""The `farfield` command."""

import argparse
import gc
import io
import logging
import os
import sys
from collections.abc import Sequence
from importlib.metadata import version
from pathlib import Path

import farfield
from farfield.core.errors import (
    ClosedPipeError,
    FarfieldError,
    OutOfMemory,
    check_onnx,
    needing_memory,
    some_of,
)
from farfield.core.portability import as_argument, with_wildcards_expanded

# Each command imports what it needs itself, since pandas takes a second and torch several.
_DEVICES = "auto, cpu, cuda, cuda:N or mps"
DRIFTED = 3  # an exit status; 1 is an error, and 2 a wrong command line
CLOSED_PIPE = 141  # as a shell reports it of any other tool
_DATA = ("images", "videos", "features")


def _init(arguments: argparse.Namespace) -> None:
    from farfield.project import create_project

    data = {key: name for key in _DATA if (name := vars(arguments)[key])}
    create_project(arguments.folder, arguments.recipe, **data)
    first = "Run" if data else "Name your data in its params.yaml, then run"
    print(f"Made a project in {arguments.folder}. {first} `dvc repro` there.")


def _example(arguments: argparse.Namespace) -> None:
    from farfield.datasets.washers import write_example

    write_example(arguments.folder)
    command = "farfield adapt new --normal good --backbone hog"
    print(f"Drew washers in {arguments.folder}. There, run `{command}`.")


def _upgrade(arguments: argparse.Namespace) -> None:
    from farfield.project import upgrade_project

    print("\n".join(upgrade_project(arguments.folder)))


def _adapt(arguments: argparse.Namespace) -> None:
    from farfield.adaptation.adapting import run_round
    from farfield.adaptation.config import AdaptConfig
    from farfield.adaptation.folder import PREDICTIONS, ResultFolder
    from farfield.adaptation.round_record import Asking
    from farfield.core.parallel import cluster

    (folder := ResultFolder(out := arguments.out)).check_writable()
    *sources, target = arguments.data
    own = {
        "source": sources or None,
        "target": target,
        "recall": ",".join(arguments.recall) or None,
    }
    config, earlier = (
        AdaptConfig.of(vars(arguments) | own),
        None if arguments.forget_labels else folder,
    )
    asks = arguments.sample or arguments.check or arguments.to_label
    with cluster(scheduler=arguments.scheduler):
        result = run_round(config, arguments.labels or ([] if asks else None), earlier)
    if arguments.forget_labels and (copy := folder.forget(result.labeling)):
        print(f"The earlier labels are no longer used. A copy of them is in {copy}.")
    summary = folder.save(result, Asking(arguments.to_label, arguments.check, arguments.sample))
    print(*summary, sep="\n")
    print(f"The answers are in {out / PREDICTIONS}.")
    print(f"To label, run `farfield label {as_argument(out)}`, or open {out / 'index.html'}.")


def _distill(arguments: argparse.Namespace) -> None:
    from farfield.adaptation.distilling import distill
    from farfield.adaptation.reopening import reopened
    from farfield.adaptation.small_folder import SideBySide, SmallFolder

    (folder := SmallFolder(arguments.out)).check_writable()
    result = reopened(arguments.result, arguments.device)
    found = SideBySide(distill(result.assessment, result.config, arguments.backbone))
    folder.save(found)
    print(*found.lines, sep="\n")
    print(f"To use it, run `farfield predict {as_argument(arguments.out)} FILES`.")


def _add_distill(distill: argparse.ArgumentParser) -> None:
    add = distill.add_argument
    add("result", type=Path, metavar="RESULT", help="a folder that `farfield adapt` wrote")
    add("out", type=Path, metavar="DIR", help="a folder for the small model")
    add("--backbone", help="a pretrained network's name or folder; default: MobileNetV3-large")
    add("--device", default="auto", help=f"{_DEVICES}; default: auto")
    distill.set_defaults(run=_distill)


def _label(arguments: argparse.Namespace) -> None:
    from farfield.desk.server import serve

    print(*serve(arguments.folder, arguments.port, not arguments.no_browser), sep="\n")


def _timeline(arguments: argparse.Namespace) -> None:
    from farfield.core.tables import print_table
    from farfield.datasets.inputs import open_inputs
    from farfield.timelines.events import timeline
    from farfield.timelines.outputs import write_picture, write_vtt

    videos = open_inputs(arguments.videos, "videos")
    if (arguments.vtt or arguments.picture) and len(videos) != 1:
        raise FarfieldError("--vtt and --picture are for one video at a time")
    for path, suffixes in ((arguments.vtt, ".vtt"), (arguments.picture, ".png .jpg .svg .pdf")):
        if path and path.suffix.lower() not in suffixes.split():
            raise FarfieldError(f"{path} must end in one of: {suffixes}")
    options = {
        key: vars(arguments)[key] for key in ("window", "stride", "background", "keep_unfamiliar")
    }
    try:
        events = timeline(farfield.load(arguments.model, arguments.device), videos, **options)
    except farfield.UnreadableFilesError as error:
        print_table(error.predictions, digits=10)
        raise
    print_table(events.round({"score": 4}), digits=10)
    if arguments.vtt:
        write_vtt(arguments.vtt, events)
    if arguments.picture:
        write_picture(arguments.picture, events, Path(str(videos.items[0])))


def _add_timeline(timeline: argparse.ArgumentParser) -> None:
    add = timeline.add_argument
    add("model", metavar="MODEL", help="a model of clips: its folder or file")
    add("videos", nargs="+", metavar="VIDEO", help="files, or folders of them")
    add(
        "--window",
        type=float,
        metavar="SECONDS",
        help="the sliding window's length; default: that of the training clips",
    )
    add(
        "--stride",
        type=float,
        metavar="SECONDS",
        help="the step between windows; default: half a window",
    )
    add("--background", metavar="CLASS", help="a class that is not an event; default: background")
    add("--keep-unfamiliar", action="store_true", help="give a class to everything that moves")
    add("--vtt", type=Path, metavar="FILE", help="write the events as WebVTT subtitles")
    add("--picture", type=Path, metavar="FILE", help="draw the events, with a frame for each")
    add("--device", default="cpu", help=f"{_DEVICES}; default: cpu")
    timeline.set_defaults(run=_timeline)


def _cache(arguments: argparse.Namespace) -> None:
    from farfield.core.files import remove, user_cache

    folder = user_cache()
    for name in (
        ("feature-vectors", "features.sqlite", "archives", "checkpoints", "clips", "patches")
        if arguments.clear
        else ()
    ):
        remove(folder / name)
    size = sum(file.stat().st_size for file in folder.rglob("*") if file.is_file())
    print(f"{folder}: {size / 2**20:,.0f} MiB")


def _natural(text: str) -> int:
    if not text.isdecimal():
        raise argparse.ArgumentTypeError(f"{text!r} is not a whole number from 0")
    return int(text)


def _add_adapt(adapt: argparse.ArgumentParser) -> None:
    add = adapt.add_argument
    add(
        "data",
        nargs="+",
        metavar="[SOURCE ...] TARGET",
        help="the labeled images, if any, and then the new ones: folders, archives or tables",
    )
    add(
        "--out",
        type=Path,
        default=Path("result"),
        metavar="DIR",
        help="a folder for the result, or that of the last round; default: result",
    )
    add(
        "--labels",
        action="append",
        metavar="CSV",
        help="a table of labels for the target, with the columns path and class; may be repeated",
    )
    add("--method", help="how to learn, such as pooled, coral or finetune; default: auto")
    add(
        "--backbone",
        help="the network that computes features: fast, hog, or a model's name or path; "
        "default: DINOv2-small with SigLIP 2, and X-CLIP for clips",
    )
    add(
        "--classes",
        metavar="NAMES",
        help="the classes, as in cat,dog, or a table with the columns class and description",
    )
    add(
        "--normal",
        metavar="GOOD",
        help="find defects: give a folder of good images, or the name of the good class",
    )
    add(
        "--false-alarms",
        metavar="SHARE",
        help="the share of good images that may be flagged; default: 0.05",
    )
    add(
        "--teacher",
        help="learn from your own classifier: a table of its scores, or its name or folder",
    )
    add("--tags", action="store_const", const=True, help="an image may have several classes")
    add("--weights", metavar="FILE", help="weights for the architecture that --backbone names")
    add(
        "--shares",
        help="how common each class is in the target: even, source, or as in ok=0.9,cracked=0.1",
    )
    add(
        "--recall",
        action="append",
        default=[],
        metavar="CLASS=SHARE",
        help="lower this class's threshold until this share of it is found",
    )
    add(
        "--accuracy",
        metavar="SHARE",
        help="mark answers for review until the rest is this accurate",
    )
    add(
        "--to-label",
        type=_natural,
        metavar="N",
        help="how many images to suggest for labeling; default: 3 for each class",
    )
    add(
        "--sample",
        type=_natural,
        metavar="N",
        help="how many random images to ask labels for, to train and measure; default: up to 30",
    )
    add(
        "--check",
        type=_natural,
        metavar="N",
        help="how many random images to ask labels for, only to measure; default: 0",
    )
    add(
        "--new-class",
        dest="new_classes",
        action="append",
        default=[],
        metavar="NAME",
        help="add NAME as a new class, even if it looks like a misspelling of a known one",
    )
    add(
        "--forget-labels",
        action="store_true",
        help="start without the earlier labels and settings; a copy of the labels is kept",
    )
    add(
        "--skip-unreadable",
        action="store_const",
        const=True,
        help="go on without the unreadable files",
    )
    add("--seed", type=_natural, help="the seed of the random draws; default: 0")
    add("--device", default="auto", help=f"{_DEVICES}; default: auto")
    add("--scheduler", metavar="ADDRESS", help="a Dask scheduler, whose workers compute features")
    adapt.set_defaults(run=_adapt)


def _predict(arguments: argparse.Namespace) -> None:
    if "-" in arguments.files and len(arguments.files) > 1:
        raise FarfieldError("give either files, or `-` alone to read paths from standard input")
    gc.disable()  # The imports make many objects and no garbage, and looking for it slows them.
    try:
        from farfield.models.streaming import RowPrinter

        model = farfield.load(arguments.model, arguments.device)
    finally:
        gc.freeze()
        gc.enable()
    folders = (
        Path(each).expanduser() if each else None for each in (arguments.maps, arguments.sort)
    )
    printer = RowPrinter(model, *folders)
    if arguments.files != ["-"]:
        return printer.answer_files(arguments.files)
    if isinstance(sys.stdin, io.TextIOWrapper):
        sys.stdin.reconfigure(encoding="utf-8-sig", errors="surrogateescape")
    printer.answer_lines(sys.stdin)


def _onnx(arguments: argparse.Namespace) -> None:
    check_onnx()
    farfield.load(arguments.model).to_onnx(
        arguments.output,
        arguments.all_outputs,
        fixed_size=arguments.fixed_size,
        int8=arguments.int8,
    )


def _drift(arguments: argparse.Namespace) -> None:
    print(
        found := farfield.drift(farfield.load(arguments.model, arguments.device), arguments.files)
    )
    if found.drifted:
        sys.exit(DRIFTED)


def _doctor(arguments: argparse.Namespace) -> None:
    from farfield.doctor import examine

    report = examine(arguments.device)
    print("To report a fault, paste this block:", report.block, sep="\n\n")
    if report.faults:
        raise FarfieldError(f"{report.faults} of the checks failed")


def _parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser("farfield", description="Visual recognition in a new domain.")
    parser.add_argument("--version", action="version", version=version("farfield"))
    commands = parser.add_subparsers(required=True, metavar="COMMAND")
    model_help = "a folder such as result or models/clda, or its model.safetensors"

    _add_adapt(
        commands.add_parser("adapt", help="make a model for new images, from few labels or none")
    )

    label = commands.add_parser("label", help="label in a browser, while the model learns")
    label.add_argument("folder", type=Path, metavar="DIR", help="a result of `farfield adapt`")
    label.add_argument("--no-browser", action="store_true", help="only print the address")
    label.add_argument("--port", type=_natural, metavar="N", help="default: 8765, or any free one")
    label.set_defaults(run=_label)

    _add_distill(commands.add_parser("distill", help="make a small, fast model from a result"))
    _add_timeline(commands.add_parser("timeline", help="list a long video's events, as CSV"))

    init = commands.add_parser("init", help="make a DVC project for comparing methods")
    init.add_argument("folder", type=Path, metavar="DIR")
    for key in _DATA:
        init.add_argument(
            f"--{key}", metavar="DATA", help=f"the {key} to compare on: a path or name"
        )
    init.add_argument(
        "--recipe",
        choices=["quick", "paper", "pretrained", "views", "tuned"],
        help="the network and its schedules; default: quick",
    )
    init.set_defaults(run=_init)

    example = commands.add_parser("example", help="draw example images to try Farfield on")
    example.add_argument("folder", type=Path, metavar="DIR", help="a new or empty folder")
    example.set_defaults(run=_example)

    upgrade = commands.add_parser("upgrade", help="bring an older project up to date")
    upgrade.add_argument("folder", type=Path, metavar="DIR", nargs="?", default=Path())
    upgrade.set_defaults(run=_upgrade)

    predict = commands.add_parser(
        "predict", help="label images or clips, as CSV on standard output"
    )
    predict.add_argument("model", metavar="MODEL", help=model_help)
    predict.add_argument(
        "files",
        nargs="+",
        metavar="FILES",
        help="files or folders; `-` reads paths from standard input",
    )
    predict.add_argument(
        "--maps",
        metavar="DIR",
        help="write a picture of each image that shows what its answer rests on",
    )
    predict.add_argument(
        "--sort", metavar="DIR", help="copy the files into a folder for each answer, or `review`"
    )
    predict.add_argument("--device", default="cpu", help=f"{_DEVICES}; default: cpu")
    predict.set_defaults(run=_predict)

    onnx = commands.add_parser("onnx", help="write an image model as ONNX")
    onnx.add_argument("model", metavar="MODEL", help=model_help)
    onnx.add_argument("output", metavar="FILE")
    onnx.add_argument(
        "--all-outputs", action="store_true", help="add class, unfamiliar and review to the scores"
    )
    onnx.add_argument(
        "--fixed-size",
        action="store_true",
        help="leave the preprocessing out, for accelerators that need a fixed input size",
    )
    onnx.add_argument(
        "--int8",
        metavar="IMAGES",
        help="store 8-bit weights, if that costs under half a point of accuracy on these images",
    )
    onnx.set_defaults(run=_onnx)

    drift = commands.add_parser(
        "drift", help=f"check whether new files differ from a model's target; if so, exit {DRIFTED}"
    )
    drift.add_argument("model", metavar="MODEL", help=model_help)
    drift.add_argument("files", nargs="+", metavar="FILES", help="files, or folders of them")
    drift.add_argument("--device", default="cpu", help=f"{_DEVICES}; default: cpu")
    drift.set_defaults(run=_drift)

    doctor = commands.add_parser(
        "doctor", help="check that the device and the installed packages work"
    )
    doctor.add_argument("--device", default="auto", help=f"{_DEVICES}; default: auto")
    doctor.set_defaults(run=_doctor)

    cache = commands.add_parser("cache", help="show the feature cache's place and size")
    cache.add_argument("--clear", action="store_true", help="empty the cache")
    cache.set_defaults(run=_cache)
    return parser


def _inputs_of(arguments: argparse.Namespace) -> str:
    named = [name for key in ("data", "files", "videos") for name in vars(arguments).get(key) or ()]
    return some_of(named, 3) if arguments.run is not _init and named else "this command"


def main(argv: Sequence[str] | None = None) -> None:
    arguments, rest = (parser := _parser()).parse_known_args(argv)
    if rest and ("data" not in arguments or any(word.startswith("-") for word in rest)):
        parser.error(f"unrecognized arguments: {' '.join(rest)}")
    if rest:  # A flag stood between the source and the target.
        arguments.data += rest
    for key, names in vars(arguments).items():
        if key in ("data", "files", "videos") and isinstance(names, list):
            names[:] = with_wildcards_expanded(names)
    from farfield.core.parallel import keep_freed_memory  # `--help` need not wait for it.

    keep_freed_memory()
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(encoding="utf-8")  # as all the CSV files are
    if isinstance(sys.stderr, io.TextIOWrapper):  # Windows would write a log in its code page.
        sys.stderr.reconfigure(encoding="utf-8", errors="backslashreplace")
    logging.basicConfig(format="%(message)s")
    logging.getLogger("farfield").setLevel(logging.INFO)
    try:
        with needing_memory(_inputs_of(arguments), "give fewer files at a time"):
            arguments.run(arguments)
    except (FarfieldError, OSError, OutOfMemory) as error:
        if isinstance(error, ClosedPipeError):
            # Python would complain of the unwritten rest as it exits.
            os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
            sys.exit(CLOSED_PIPE)
        sys.exit(f"error: {error}")
