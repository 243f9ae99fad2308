"""The sections as one self-contained page."""

from collections.abc import Sequence
from pathlib import Path

from jinja2 import Environment, FileSystemLoader, StrictUndefined

from farfield.core.settings import Recipe
from farfield.pages.rendering import TEMPLATES
from farfield.report.sections import Section


def describe_run(name: str, recipe: Recipe, tau: float, seeds: Sequence[int]) -> str:
    """The settings that the whole report rests on."""
    start = "from scratch" if recipe.weights == "scratch" else "from pretrained weights"
    training = "kept as it is" if recipe.frozen else f"trained {start}"
    other = Path(recipe.clda_backbone or "").name
    runs = "once, with the seed" if len(seeds) == 1 else f"{len(seeds)} times, with the seeds"
    return (
        f"The image experiments use the training settings named “{name}” (recipe, in params.yaml): "
        f"the network {Path(recipe.backbone).name}, {training}, with tau {tau:g}. "
        + f"The experiment with a few labeled images uses {other}. " * bool(other)
        + f"Each experiment ran {runs} {', '.join(map(str, seeds))}."
    )


def render_page(sections: Sequence[Section], run: str) -> str:
    loader = FileSystemLoader([Path(__file__).with_name("templates"), TEMPLATES])
    environment = Environment(loader=loader, autoescape=True, undefined=StrictUndefined)
    terms = {term: meaning for section in sections for term, meaning in section.terms.items()}
    return environment.get_template("index.html").render(sections=sections, run=run, terms=terms)
