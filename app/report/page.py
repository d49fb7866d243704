"""Writes a page, with its data, styles, scripts and plotting library inside it."""

from importlib import resources
from pathlib import Path

from jinja2 import Environment, FunctionLoader, StrictUndefined
from markupsafe import Markup
from plotly.offline import get_plotlyjs

from gridfold.explanation import Explanation
from gridfold.report.result_page import result_page
from gridfold.result import Result
from gridfold.sweeps.result import Sweep, value_text
from gridfold.text import energy, printable
from gridfold.workload.errors import InputError

Subject = Result | Explanation | Sweep


def write_report(path: str | Path, subject: Subject) -> None:
    """The page of what `solve`, `Accelerator.run`, `explain` or `sweep` gave. This is `--report`."""
    environment = Environment(
        loader=FunctionLoader(lambda name: str(_source(name))),
        autoescape=True,
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
        finalize=lambda value: printable(value) if type(value) is str else value,
    )
    environment.filters |= {"count": "{:,}".format, "percent": "{:.1%}".format, "energy": energy}
    environment.filters["value_text"] = value_text
    environment.policies["json.dumps_kwargs"] = {"separators": (",", ":")}
    if isinstance(subject, Sweep):
        places = {point.number: place for place, point in enumerate(subject.ranked)}
        fields = subject.to_json()
        fields["points"].sort(key=lambda point: places.get(point["number"], len(places)))
        template, context = "sweep.html.j2", {"data": fields, "best": next(iter(subject.ranked), None)}
    else:
        template, context = "result.html.j2", result_page(subject)
    page = environment.get_template(template).render(context, source=_source, plotly=Markup(get_plotlyjs()))
    try:
        Path(path).write_text(page, encoding="utf-8")
    except OSError as error:
        raise InputError(f"cannot write {path}: {error.strerror}") from error


def _source(name: str) -> Markup:
    return Markup(resources.files("gridfold.report").joinpath(name).read_text(encoding="utf-8"))
