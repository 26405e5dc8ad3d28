"""Tells whose fault an error from an OpenAI-compatible server is: the moment's, one request's or the account's."""

from __future__ import annotations

import json
import re
from collections.abc import Mapping
from typing import Any

from fanfold.contract.errors import Halt
from fanfold.contract.providers import Choice
from fanfold.contract.values import shorten, well_formed
from fanfold.models.keys import unquoted
from fanfold.models.protocol import Overflow, PassingFault, Rejected, retry_after

_UNSENDABLE = re.compile(
    r"context[_ ](length|size|window)|maximum (context|prompt|model) length|(prompt|input) is too long|too many tokens"
    r"|string_above_max_length|input token count|request too large|\bimage|multimodal",
    re.IGNORECASE,
)
_NO_IMAGES = re.compile(r"image input is not supported")  # llama-server gives this the status 500.
_ACCOUNT = re.compile(
    r"insufficient[_ ](quota|balance|credits)|billing|(spend|usage)_limit|invalid_api_key|api key not valid"
    r"|model_not_found|(invalid|unknown|not a valid) model|does not support tools|enable-auto-tool-choice|--jinja"
    r"|credit balance|budget(_| has been )exceeded|model (does )?not (exist|found)",
    re.IGNORECASE,
)
_CROWDED = re.compile(r"rate_limit|overloaded|slow_down")
_INVALID = re.compile(r"invalid|_policy")


class Failed(Exception):
    """An error that came as an event of the stream."""

    def __init__(self, body: Mapping[str, Any]) -> None:
        super().__init__(body.get("message") or "The response failed.")
        self.body = body


def classify(error: Exception, choice: Choice) -> Exception:
    import httpx2
    import openai

    if isinstance(error, openai.APIConnectionError):
        return PassingFault(f"{error.request.url.host} cannot be reached: {error.__cause__ or error}", unreachable=True)
    if isinstance(error, openai.APIError | Failed):
        return _by_status(error, choice)
    if isinstance(error, httpx2.TransportError | OSError | json.JSONDecodeError):
        return PassingFault(f"The reply was cut off: {error}")
    return Halt("provider", f"A request to {choice.name} failed: {type(error).__name__}: {error}")


def _complaint(body: Any) -> Mapping[str, Any]:
    """Servers give it in a list, under `error` or `detail`, or as plain text."""
    if isinstance(body, list) and body:
        return _complaint(body[0])
    if not isinstance(body, Mapping):
        return {"message": body and " ".join(str(body).split())}
    if body.get("message"):
        return body
    return {**body, **_complaint(body.get("error") or body.get("detail") or json.dumps(body))}


def _by_status(error: Any, choice: Choice) -> Exception:
    body = _complaint(error.body)
    said = well_formed(shorten(unquoted(str(body.get("message") or error), choice.provider), 500))
    kind = " ".join(str(body[key]) for key in ("type", "code", "param") if body.get(key))
    # An error in mid-stream has no status, but some servers give one as its code.
    status = getattr(error, "status_code", None) or (body["code"] if type(body.get("code")) is int else None)
    is_invalid = status in (400, 422) or (status is None and _INVALID.search(kind))
    is_unsendable = (is_invalid or status is None) and _UNSENDABLE.search(f"{kind} {said}")
    # A rate limit's own words may point to the billing page.
    of_account = _ACCOUNT.search(kind if status == 429 else f"{kind} {said}")
    if status == 413 or is_unsendable or _NO_IMAGES.search(said):
        return Overflow(said)
    if is_invalid and not of_account:
        return Rejected(f"{kind or status}: {said}")
    if (status is None or status in (408, 409, 429) or status >= 500) and not of_account:
        crowded = status in (429, 503, 529) or bool(_CROWDED.search(kind))
        wait = retry_after(error.response) if hasattr(error, "response") else None
        return PassingFault(f"{kind or status or 'error'}: {said}", crowded=crowded, wait=wait)
    key = choice.provider.api_key_env
    advice = {
        401: f"Check {key}." if key else f"Name its key's variable in `api_key_env`, under [providers.{choice.via}].",
        403: "Check what the key is allowed to use.",
        404: f"Check the model's name, {choice.model!r}, and the provider's `base_url` and `api`.",
    }.get(status or 0, "Check the account and the model.")
    return Halt("provider", f"{choice.via} refused a request ({status or kind}: {said}). {advice}")
