"""Renders the offline pages. Every value is escaped, so a user's text stays text."""

from pathlib import Path

import jinja2


def render_page(template: Path, **values: object) -> str:
    loader = jinja2.FileSystemLoader([template.parent, Path(__file__).parent])
    environment = jinja2.Environment(
        loader=loader, autoescape=True, undefined=jinja2.StrictUndefined
    )
    return environment.get_template(template.name).render(**values)
