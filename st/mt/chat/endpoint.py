"""An HTTP client for an OpenAI-compatible chat endpoint, with retries and a circuit breaker.

The `openai` package would replace only the two requests. It imports about 800 more modules, retries a fixed
number of times instead of until a deadline, quotes response bodies in its errors, and sends the environment's
OpenAI organization and project to whichever URL it is given.
"""

import os
import re
import time
from itertools import count
from typing import Any, NamedTuple

import httpx2

from st.errors import ModelError, ReplyError, Setting, TranslationError
from st.mt.setting import LOCAL_HOSTS

API_KEY_VARIABLE = "ST_MT_API_KEY"

_FIRST_RETRY_DELAY_S = 0.25
_COOLDOWN_S = 10  # after the retries are exhausted, requests fail immediately for this long
_TRANSIENT_STATUSES = (408, 409, 429)
_ADVICE_BY_STATUS = {
    401: t"set {API_KEY_VARIABLE}",
    403: t"check {API_KEY_VARIABLE}",
    404: t"check {Setting('mt')} and {Setting('mt_model')}",
}
_INVALID_REQUEST_STATUSES = (400, 422)
_AZURE_DEPLOYMENT = re.compile(r"/openai/deployments/([^/]+)")


class Completion(NamedTuple):
    """The text of a reply."""

    text: str
    is_truncated: bool  # whether the reply reached the token limit


class ChatEndpoint:
    """A thread-safe client for the endpoint at `url`. `timeout_s` applies to each attempt of a request.

    Its errors never quote the endpoint's own, which may contain the transcript or the API key.
    """

    def __init__(self, url: str, timeout_s: float) -> None:
        api_key = os.environ.get(API_KEY_VARIABLE, "").strip()
        try:
            parsed_url = httpx2.URL(url)
            base_path = parsed_url.path.rstrip("/").removesuffix("/chat/completions") or "/v1"
            headers = {"Authorization": f"Bearer {api_key}"} if api_key else {}
            if api_key and "api-version" in parsed_url.params:  # Azure OpenAI reads a key from its own header
                headers["api-key"] = api_key
            self._client = httpx2.Client(
                base_url=parsed_url.copy_with(path=base_path, query=None, fragment=None),
                params=parsed_url.params,
                headers=headers,
                timeout=timeout_s,
                trust_env=parsed_url.host not in LOCAL_HOSTS,  # so no proxy sees the text
            )
        except httpx2.InvalidURL, ValueError:
            raise ModelError(
                t"Check {API_KEY_VARIABLE}, and give {Setting('mt')} a URL like http://127.0.0.1:8080/v1."
            ) from None
        self.title = f"The language model at {parsed_url.netloc.decode()}"
        self._retry_timeout_s = 2 * timeout_s
        self._cooldown_end_s = 0.0
        self._outage_message = t""
        self._unsupported_parameters: frozenset[str] = frozenset()

    def complete(self, request: dict[str, Any], optional_parameters: dict[str, Any]) -> Completion:
        """Send `request` with those of `optional_parameters` that the endpoint supports.

        Raise `ReplyError` if only this request failed, and `TranslationError` if the endpoint is unusable.
        """
        response = self._negotiate_parameters(request, optional_parameters)
        if not response.is_success:
            status = response.status_code
            error_class = TranslationError if status in _ADVICE_BY_STATUS else ReplyError
            advice = _ADVICE_BY_STATUS.get(status, t"see its log")
            raise error_class(t"{self.title} refused with status {status}: {advice}.")
        try:
            choice = response.json()["choices"][0]
            text = _extract_text(choice["message"].get("content"))
            return Completion(text.strip(), is_truncated=choice.get("finish_reason") == "length")
        except ValueError, LookupError, TypeError, AttributeError:
            raise ReplyError(t"{self.title} sent no chat completion: check {Setting('mt')}.") from None

    def fetch_model_name(self) -> str:
        """Return the name of the endpoint's only model. Raise `ModelError` unless it lists exactly one.

        An Azure deployment has no model list, so its name is taken from the URL.
        """
        if deployment := _AZURE_DEPLOYMENT.search(self._client.base_url.path):
            return deployment[1]
        try:
            names = [
                str(model["id"]) for model in self._client.get("models").raise_for_status().json()["data"]
            ]
        except (httpx2.HTTPError, ValueError, LookupError, TypeError) as error:
            raise ModelError(
                t"{self.title} did not list its models ({type(error).__name__}): "
                t"check that it runs and {API_KEY_VARIABLE}, or give {Setting('mt_model')}."
            ) from None
        if len(names) != 1:
            raise ModelError(
                t"{self.title} has {len(names)} models: give {Setting('mt_model')} ({', '.join(names[:10])})."
            )
        return names[0]

    def _negotiate_parameters(
        self, request: dict[str, Any], optional_parameters: dict[str, Any]
    ) -> httpx2.Response:
        """Post `request`, and while it is rejected, retry it with fewer of `optional_parameters`.

        Each retry drops the parameters that the error names, or all of them if it names none. After a
        success, later requests omit the dropped ones.
        """
        names = optional_parameters.keys() - self._unsupported_parameters
        while True:
            response = self._post_with_retries(request | {name: optional_parameters[name] for name in names})
            if response.status_code not in _INVALID_REQUEST_STATUSES or not names:
                break
            names -= {name for name in names if name in response.text} or names
        if response.is_success:
            self._unsupported_parameters |= optional_parameters.keys() - names
        return response

    def _post_with_retries(self, request: dict[str, Any]) -> httpx2.Response:
        """Post `request`, and retry transient failures with exponential backoff for twice the timeout.

        Then raise `TranslationError`, as every call does for the next `_COOLDOWN_S` seconds.
        """
        if time.monotonic() < self._cooldown_end_s:
            raise TranslationError(self._outage_message)
        deadline_s = time.monotonic() + self._retry_timeout_s
        for attempt in count():
            delay_s = _FIRST_RETRY_DELAY_S * 2**attempt
            try:
                response = self._client.post("chat/completions", json=request)
                if response.status_code not in _TRANSIENT_STATUSES and not response.is_server_error:
                    return response
                cause = f"status {response.status_code}"
                retry_after = response.headers.get("retry-after", "")
                delay_s = max(delay_s, int(retry_after) if retry_after.isdecimal() else 0)
            except httpx2.HTTPError as error:
                cause = type(error).__name__
            if time.monotonic() + delay_s >= deadline_s:
                break
            time.sleep(delay_s)
        advice = t", or raise {Setting('mt_timeout')}" if cause == "ReadTimeout" else t""
        self._outage_message = t"{self.title} is not answering ({cause}): check on it{advice}."
        self._cooldown_end_s = time.monotonic() + _COOLDOWN_S
        raise TranslationError(self._outage_message)


def _extract_text(content: str | list[dict[str, Any]] | None) -> str:
    """Return the text of a message's `content`, without any reasoning parts.

    `content` is None if the model produced only reasoning.
    """
    if isinstance(content, list):
        return "".join(
            part["text"] for part in content if part.get("type", "text") in ("text", "output_text")
        )
    return content or ""
