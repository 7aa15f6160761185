"""Converts errors to HTTP responses in the format of OpenAI's API."""

from starlette.exceptions import HTTPException
from starlette.responses import JSONResponse

from st.errors import StError
from streaming.errors import HTTP_FIELDS, format_client_error

_STATUS_BY_CODE = {
    "unauthorised": 401,
    "forbidden": 403,
    "forbidden_host": 403,
    "forbidden_origin": 403,
    "no_room": 404,
    "timeout": 408,
    "too_large": 413,
    "busy": 429,
    "internal": 500,
    "translator_failed": 502,
    "elsewhere": 503,
    "stopping": 503,
    "storage": 507,
}


def build_error_response(error: Exception) -> JSONResponse:
    """Return the response for `error`. Its status is 400 unless its code has another."""
    if isinstance(error, StError):
        status, code = _STATUS_BY_CODE.get(error.code, 400), error.code
        message = format_client_error(error, HTTP_FIELDS)
    elif isinstance(error, HTTPException):
        status, code, message = error.status_code, "bad_request", error.detail
    else:
        status, code, message = 400, "bad_request", str(error)
    error_type = "server_error" if status >= 500 else "invalid_request_error"
    body = {"error": {"message": message, "type": error_type, "param": None, "code": code}}
    return JSONResponse(body, status, {"Connection": "close"} if status == 408 else None)
