"""A rule's `message`: the user's own text, with placeholders and no code."""

from collections import defaultdict
from string import Formatter

from sightd.models.errors import suggest

PLACEHOLDERS = (
    "label",
    "name",
    "camera",
    "zone",
    "line",
    "direction",
    "dwell",
    "count",
    "time",
    "rule",
    "mode",
)
MAX_LENGTH = 500


def check_template(text: str) -> str:
    """Raises ValueError. What passes has only bare names in braces, so formatting it can look nothing up."""
    if not text.strip() or len(text) > MAX_LENGTH:
        raise ValueError(f"expected from 1 to {MAX_LENGTH} characters")
    try:
        fields = [field[1:] for field in Formatter().parse(text) if field[1] is not None]
    except ValueError:
        raise ValueError("a brace has no partner; write {{ or }} for a brace itself") from None
    for name, format_spec, conversion in fields:
        if name not in PLACEHOLDERS:
            hint = suggest(name or "", PLACEHOLDERS) or f"; there are: {', '.join(PLACEHOLDERS)}"
            raise ValueError(f"unknown placeholder {{{name}}}{hint}")
        if format_spec or conversion:
            raise ValueError(f"write {{{name}}} with nothing else between the braces")
    return text.strip()


def fill_template(template: str, **values: object) -> str:
    """A placeholder that has no value is left empty."""
    return template.format_map(
        defaultdict(str, {key: value for key, value in values.items() if value is not None})
    )
