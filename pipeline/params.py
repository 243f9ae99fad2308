"""Reading and validating params.yaml."""

from collections.abc import Sequence
from pathlib import Path
from typing import Annotated, Any, Literal, get_args

import yaml
from pydantic import BaseModel, BeforeValidator, Field, ValidationError
from pydantic_core import ErrorDetails

from farfield.core.errors import FarfieldError, check_choice
from farfield.core.files import read_text
from farfield.core.methods import LINES, method_files, plain_name
from farfield.core.settings import (
    Amkl,
    Clda,
    Compute,
    Deploy,
    Listed,
    Natural,
    Positive,
    Precomputed,
    Recipe,
    Section,
    Udg,
    Video,
)
from farfield.project import shipped_params
from pipeline import paths

OFF = "none"


def _data_name(value: Any) -> Any:
    return OFF if value is None or value is False or str(value).lower() in (OFF, "") else value


DataName = Annotated[str, BeforeValidator(_data_name)]


class Params(Section):
    version: Literal[1] = 1
    tau: Positive = 0.25
    seed: Natural = 0
    seeds: Annotated[list[Natural], Listed] = []
    device: Annotated[str, Field(pattern=r"^(auto|cpu|mps|cuda|cuda:\d+)$")] = "auto"
    images: DataName = "digits"
    videos: DataName = "moving_digits"
    features: DataName = OFF
    skip_unreadable: bool = False
    recipe: str = "quick"
    recipes: dict[str, Recipe] = {"quick": Recipe()}
    udg: Udg = Udg()
    clda: Clda = Clda()
    amkl: Amkl = Amkl()
    video: Video = Video()
    precomputed: Precomputed = Precomputed()
    deploy: Deploy = Deploy()
    compute: Compute = Compute()
    methods: dict[str, dict[str, Any] | None] | None = None  # settings, by a method's name

    @property
    def chosen_recipe(self) -> Recipe:
        return self.recipes[self.recipe]

    @property
    def all_seeds(self) -> list[int]:
        return self.seeds or [self.seed]


def load_params(path: Path = Path("params.yaml")) -> Params:
    try:
        stored = yaml.safe_load(read_text(path))
    except (OSError, yaml.YAMLError) as error:
        raise FarfieldError(f"{path} can't be read: {' '.join(str(error).split())}") from error
    return validate(stored)


def validate(stored: object) -> Params:
    try:
        params = Params.model_validate(stored)
    except ValidationError as error:
        raise FarfieldError(_explain(error.errors())) from None
    if params.recipe not in params.recipes:
        params = _with_shipped_recipe(params)
    _check_method_names(params)
    if params.deploy.target == Deploy().target and not all(
        name == OFF or name.startswith("digits/") for name in params.deploy.source
    ):
        raise FarfieldError("deploy.target: is still the built-in digits: name your own target too")
    offered: dict[str, tuple[str, Sequence[str]]] = {
        "udg": (params.udg.export, [*params.udg.methods, *params.udg.baselines, "frozen"]),
        "clda": (
            params.clda.export,
            [*params.clda.methods, "probe", *(f"kernel_{name}" for name in params.amkl.methods)],
        ),
        "amkl": (params.amkl.export, params.amkl.methods),
    }
    for line, (export, methods) in offered.items():
        if export not in ("auto", *methods) and (line != "clda" or params.clda.shots):
            raise FarfieldError(f"{line}.export: {export!r} is not among {line}.methods")
    export = params.udg.export
    if params.chosen_recipe.frozen and export not in ("auto", "frozen", "hog", "farfield"):
        raise FarfieldError(
            f"udg.export: a frozen backbone is not trained, so {export!r} does not run"
        )
    return params


def _with_shipped_recipe(params: Params) -> Params:
    """An older project's params.yaml lacks the recipes that were added since."""
    shipped = yaml.safe_load(shipped_params())["recipes"]
    if params.recipe not in shipped:
        allowed = ", ".join(params.recipes | shipped)
        raise FarfieldError(f"recipe: got {params.recipe!r}; allowed: {allowed}")
    return params.but(recipes=params.recipes | {params.recipe: shipped[params.recipe]})


def _check_method_names(params: Params) -> None:
    known = {line: list(method_files(line, paths.METHODS)) for line in LINES}
    for line, key in (
        ("udg", "methods"),
        ("udg", "baselines"),
        ("clda", "methods"),
        ("amkl", "methods"),
    ):
        usual = getattr(getattr(Params(), line), key)
        allowed = ", ".join(map(repr, dict.fromkeys(usual + known[line])))
        for name in getattr(getattr(params, line), key):
            if plain_name(name, known[line]) not in known[line]:
                raise FarfieldError(
                    f"{line}.{key}: got {name!r}; should be {allowed}, or your methods/{name}.py"
                )
    for name in params.methods or {}:
        check_choice("methods", name, sorted(set().union(*known.values())))


def _explain(errors: list[ErrorDetails]) -> str:
    """One line on the first wrong key. A key with several allowed forms has an error for each."""
    first = errors[0]
    key, section = _locate(first["loc"])
    if first["type"] == "extra_forbidden":
        return f"{key}: no such key; allowed: {', '.join(section.model_fields)}"
    rules = dict.fromkeys(
        error["msg"].removeprefix("Value error, ").removeprefix("Input ").partition(", unable")[0]
        for error in errors
        if _locate(error["loc"])[0] == key
    )
    got = "" if isinstance(first["input"], dict) else f"got {first['input']!r}; "
    return f"{key or 'params.yaml'}: {got}{', or '.join(rules)}"


def _locate(location: tuple[int | str, ...]) -> tuple[str, type[BaseModel]]:
    """The dotted key that an error is about, and the section that holds it."""
    section: type[BaseModel] = Params
    keys, rest = [], list(map(str, location))
    while rest:
        keys.append(rest.pop(0))
        field = section.model_fields.get(keys[-1])
        inner = field.annotation if field else None
        if keys == ["recipes"] and rest:
            keys.append(rest.pop(0))
            inner = get_args(inner)[1]
        if not (isinstance(inner, type) and issubclass(inner, BaseModel)):
            break
        section = inner
    return ".".join(keys), section
