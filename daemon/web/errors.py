"""The one form in which the API reports every failure."""

import json
import re
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from http import HTTPStatus

from fastapi import Response
from fastapi.exceptions import RequestValidationError
from pydantic import BaseModel
from starlette.exceptions import HTTPException
from starlette.requests import HTTPConnection

from sightd.daemon.mistakes import SettingError, by_helpfulness, describe_mistake
from sightd.daemon.settings.references import InUseError
from sightd.models.errors import SightdError

CODES = {
    400: "refused",
    401: "unauthorized",
    403: "forbidden",
    404: "not_found",
    405: "wrong_method",
    409: "exists",
    412: "changed",
    413: "too_large",
    422: "invalid",
    500: "internal",
    503: "busy",
}
EXPECTED_ERRORS = HTTPException, RequestValidationError, SightdError


class ErrorDetail(BaseModel):
    code: str
    message: str
    field: str | None = None
    """The parameter, or the key of the body, that is wrong."""
    rules: list[str] = []
    """With the code `in_use`, the alert rules that name what was to be deleted."""


class ErrorResponse(BaseModel):
    error: ErrorDetail


class ApiError(HTTPException):
    def __init__(
        self,
        status: int,
        message: str,
        *,
        field: str | None = None,
        rules: Sequence[str] = (),
        headers: Mapping[str, str] | None = None,
    ) -> None:
        super().__init__(status, message, headers)
        code = "in_use" if rules else CODES.get(status, "refused")
        self.failure = ErrorResponse(
            error=ErrorDetail(code=code, message=message, field=field, rules=list(rules))
        )

    def response(self) -> Response:
        return Response(
            json.dumps(self.failure.model_dump()), self.status_code, self.headers, "application/json"
        )


async def answer_error(_: HTTPConnection, error: Exception) -> Response:
    return _as_api_error(error).response()


@contextmanager
def within(*entry: str) -> Iterator[None]:
    """A mistake in this entry of the settings is named by its key alone, which is the request's field."""
    try:
        yield
    except SettingError as error:
        if error.keys[: len(entry)] != entry:
            raise
        keys, problem = error.keys[len(entry) :], error.problem
        # What is checked after the single keys names its key in its text.
        if not keys and (named := re.match(r"([a-z_]+): (.*)", problem)):
            keys, problem = (named[1],), named[2]
        elif not keys and (about := re.match(r"(model|network) ", problem)):
            keys = ("models" if about[1] == "model" else "network",)
        raise SettingError(keys, problem) from None


def describe_exception(error: Exception) -> str:
    """Without the exception's message, which might hold a secret."""
    return f"sightd failed with {type(error).__name__}; its log has the details"


def _as_api_error(error: Exception) -> ApiError:
    match error:
        case ApiError():
            return error
        case HTTPException(status_code=HTTPStatus.NOT_FOUND):
            return ApiError(404, "there is no such route; openapi.json lists them")
        case HTTPException():
            return ApiError(error.status_code, error.detail.lower(), headers=error.headers)
        case RequestValidationError():
            mistake = by_helpfulness(error.errors())[0]
            keys = () if mistake["type"] == "json_invalid" else mistake["loc"][1:]  # after "body" or "query"
            problem = describe_mistake(mistake)
            return _as_api_error(SettingError(keys, problem if keys else f"the request's body: {problem}"))
        case InUseError():
            return ApiError(409, str(error), rules=error.rules)
        case SettingError():
            return ApiError(422, str(error), field=error.place or None)
    return ApiError(400, str(error))
