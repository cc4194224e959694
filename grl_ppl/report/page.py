"""Sections and plots as one HTML page that needs no other file and no network."""

from base64 import b64encode
from collections.abc import Iterable
from io import BytesIO

from jinja2 import Environment, PackageLoader
from matplotlib.figure import Figure

from grl_ppl.report.phrases import Section


def _png(figure: Figure) -> str:
    buffer = BytesIO()
    figure.savefig(buffer, format="png", dpi=130)
    return b64encode(buffer.getvalue()).decode()


def page(
    verdict: str, sections: list[Section], plots: Iterable[tuple[str, Figure]], *, whole: bool
) -> str:
    """A whole document, or just its content, for a notebook."""
    templates = Environment(loader=PackageLoader("grl_ppl.report", ""), autoescape=True)
    images = [(caption, _png(figure)) for caption, figure in plots]
    template = templates.get_template("page.html")
    return template.render(verdict=verdict, sections=sections, images=images, whole=whole)
