"""The templates, and the policy that lets a page load nothing but what it holds."""

import base64
import hashlib
from importlib.resources import files
from typing import Any

import jinja2
from markupsafe import Markup

from zonat_client.commands.answer import counted
from zonat_server.dashboard import wording

STYLE, SCRIPT = ((files(__package__) / "templates" / name).read_text("utf-8") for name in ("page.css", "refresh.js"))


def _source(text: str) -> str:
    return f"'sha256-{base64.b64encode(hashlib.sha256(text.encode()).digest()).decode()}'"


FILE_POLICY = f"default-src 'none'; img-src data:; style-src {_source(STYLE)}; base-uri 'none'; form-action 'none'"
LIVE_POLICY = f"{FILE_POLICY}; script-src {_source(SCRIPT)}; connect-src 'self'; frame-ancestors 'none'"

_environment = jinja2.Environment(
    loader=jinja2.PackageLoader(__package__),
    autoescape=True,
    undefined=jinja2.StrictUndefined,
    auto_reload=False,
)
_environment.globals.update(style=Markup(STYLE), script=Markup(SCRIPT), file_policy=FILE_POLICY)
_environment.filters.update(
    counted=counted,
    count="{:,}".format,
    number=wording.number,
    span=wording.span,
    chance=wording.chance,
    tone=wording.tone,
    setting=wording.setting,
    allowed=wording.allowed,
    condition=wording.condition,
    duration=wording.duration,
    pace=wording.pace,
    moment=wording.moment,
    json=wording.as_json,
)


def render(template: str, **context: Any) -> str:
    return _environment.get_template(template).render(context)
