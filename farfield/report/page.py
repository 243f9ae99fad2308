"""The sections as one self-contained page."""

from collections.abc import Sequence
from pathlib import Path

from jinja2 import Environment, FileSystemLoader, StrictUndefined

from farfield.report.sections import Section


def render_page(sections: Sequence[Section], run: str) -> str:
    loader = FileSystemLoader(Path(__file__).with_name("templates"))
    environment = Environment(loader=loader, autoescape=True, undefined=StrictUndefined)
    terms = {term: meaning for section in sections for term, meaning in section.terms.items()}
    return environment.get_template("index.html").render(sections=sections, run=run, terms=terms)
