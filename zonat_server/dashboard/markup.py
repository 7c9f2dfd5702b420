"""The templates, and the policy that lets a page load nothing but what it holds."""

import base64
import hashlib
import re
from importlib.resources import files
from typing import Any

import jinja2
from markupsafe import Markup, escape

from zonat_client import limits, sentences
from zonat_server.dashboard import wording

STYLE, SCRIPT = ((files(__package__) / "templates" / name).read_text("utf-8") for name in ("page.css", "refresh.js"))
# Choosing an answer of a front needs no script, and so works in a report.
STYLE += ", ".join(f"#front:has(#pick-{at}:checked) .of-{at}" for at in range(1, limits.FRONT + 1))
STYLE += " { --shown: visible; --mark: #e08214; --chosen: 1; }\n"
# A browser would break a line at the hyphen of 1e-08, a date or an option. Charts and tags are passed over.
HYPHENATED = re.compile(
    r"<svg.*?</svg>|<[^>]*>|(-?(?<![\w.])[\d.]{1,20}e[-+]\d{1,3}\b|\b\d{4}-\d\d-\d\d\b|(?<= )--[a-z]+\b)", re.DOTALL
)


def _source(text: str) -> str:
    return f"'sha256-{base64.b64encode(hashlib.sha256(text.encode()).digest()).decode()}'"


FILE_POLICY = f"default-src 'none'; img-src data:; style-src {_source(STYLE)}; base-uri 'none'; form-action 'none'"
LIVE_POLICY = f"{FILE_POLICY}; script-src {_source(SCRIPT)}; connect-src 'self'; frame-ancestors 'none'"


def _unbroken(html: Markup) -> Markup:
    def marked(match: re.Match[str]) -> str:
        return f'<span class="whole">{match[1]}</span>' if match[1] else match[0]

    return Markup(HYPHENATED.sub(marked, str(html)))


def _with_code(sentence: str) -> Markup:
    return Markup(re.sub("`(zonat [^`]*)`", r"<code>\1</code>", str(escape(sentence))))


_environment = jinja2.Environment(
    loader=jinja2.PackageLoader(__package__),
    autoescape=True,
    undefined=jinja2.StrictUndefined,
    auto_reload=False,
)
_environment.globals.update(style=Markup(STYLE), script=Markup(SCRIPT), file_policy=FILE_POLICY, sentences=sentences)
_environment.filters.update(
    unbroken=_unbroken,
    with_code=_with_code,
    count="{:,}".format,
    counted=sentences.counted,
    number=sentences.number,
    span=sentences.span,
    chance=sentences.chance,
    setting=sentences.setting,
    duration=sentences.duration,
    moment=sentences.moment,
    tone=wording.tone,
    allowed=wording.allowed,
    condition=wording.condition,
    pace=wording.pace,
    json=wording.as_json,
)


def render(template: str, **context: Any) -> str:
    return _environment.get_template(template).render(context)
