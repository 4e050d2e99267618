"""Pydantic's validation errors in plain words, for the config file and the API alike."""

import re
from collections.abc import Iterable

from pydantic_core import ErrorDetails

from sightd.daemon.config_fields import has_url_scheme
from sightd.models.errors import SightdError

_PROBLEMS = {
    "missing": "missing",
    "extra_forbidden": "unknown key",
    "json_invalid": "not valid JSON",
    "model_type": "expected keys and values",
    "model_attributes_type": "expected keys and values",
    "dict_type": "expected keys and values",
    "tuple_type": "expected a list",
    "list_type": "expected a list",
    "string_type": "expected text",
    "string_unicode": "expected text",
    "bool_type": "expected true or false",
    "bool_parsing": "expected true or false",
    "float_type": "expected a number",
    "float_parsing": "expected a number",
    "finite_number": "expected a finite number",
    "int_type": "expected a whole number",
    "int_parsing": "expected a whole number",
    "int_from_float": "expected a whole number",
    "literal_error": "expected {expected}",
    "greater_than": "should be greater than {gt:g}",
    "greater_than_equal": "should be at least {ge:g}",
    "less_than": "should be less than {lt:g}",
    "less_than_equal": "should be at most {le:g}",
    "too_long": "more than the limit of {max_length} entries",
    "too_short": "has too few entries; the least is {min_length}",
    "string_too_long": "longer than the limit of {max_length} characters",
    "string_too_short": "may not be empty",
}


class SettingError(SightdError):
    """A mistake at a known place."""

    def __init__(self, keys: Iterable[str | int], problem: str) -> None:
        self.keys = tuple(str(key) for key in keys if key != "[key]")
        self.problem = problem
        self.place = ".".join(map(_printable, self.keys))
        super().__init__(f"{self.place}: {problem}" if self.place else problem)


def describe_mistake(mistake: ErrorDetails) -> str:
    """It never quotes the value, which may be a secret."""
    if template := _PROBLEMS.get(mistake["type"]):
        return template.format(**mistake.get("ctx", {}))
    return re.sub(r"^(Value error, |Input )", "", mistake["msg"])


def by_helpfulness(mistakes: Iterable[ErrorDetails]) -> list[ErrorDetails]:
    """A misspelt key also causes a missing one, and is the more helpful of the two to report."""
    return sorted(mistakes, key=lambda mistake: mistake["type"] != "extra_forbidden")


def _printable(key: str) -> str:
    if has_url_scheme(key):
        return "(a URL)"
    return key if key.isprintable() else repr(key)
