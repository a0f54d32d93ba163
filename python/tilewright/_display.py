"""How the compiled module's objects show themselves."""

import html
from enum import Enum
from pathlib import Path
from tempfile import TemporaryDirectory

from tilewright._core import Error, Report


def record_text(record: object) -> str:
    kind = type(record)
    fields = (name for name, member in vars(kind).items() if isinstance(member, property))
    values = ", ".join(f"{name}={getattr(record, name)!r}" for name in fields)
    return f"{kind.__name__}({values})"


def member_named(op: str, kind: type[Enum], name: str) -> Enum:
    if name not in kind.__members__:
        raise Error(f"{op}: {name!r} is no {kind.__name__}; choose {', '.join(kind.__members__)}")
    return kind[name]


def inline_page(report: Report) -> str:
    """The report's page in a frame, which keeps its style and scripts from the notebook's."""
    with TemporaryDirectory() as folder:
        path = Path(folder, "report.html")
        report.save_html(path)
        page = path.read_text(encoding="utf-8")
    return (
        '<iframe title="Tilewright report" sandbox="allow-scripts" '
        f'style="width: 100%; height: 56em; border: 0" srcdoc="{html.escape(page)}"></iframe>'
    )
