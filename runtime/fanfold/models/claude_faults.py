"""Tells whose fault an error of the anthropic SDK is: the moment's, one request's or the account's."""

from __future__ import annotations

import json
import re
from typing import Any

from fanfold.contract.errors import Halt
from fanfold.contract.providers import Choice
from fanfold.contract.values import shorten, well_formed
from fanfold.models.keys import unquoted
from fanfold.models.protocol import Overflow, PassingFault, Rejected, retry_after

_PASSING_TYPES = ("api_error", "timeout_error", "overloaded_error", "rate_limit_error")
_PASSING_CODES = ("cmek_context_unavailable", "cmek_key_unreachable", "storage_not_ready")
_UNSENDABLE_CODES = (
    "document_text_limit_exceeded",
    "image_dimensions_too_large",
    "media_processing_failed",
    "request_json_values_limit_exceeded",
)
_ACCOUNT_CODES = re.compile(
    r"spend_limit|^(claude_code|cmek|inference_geo|linked|organization|sandbox|storage|user_profile|workspace)_"
)
# For causes that have no code yet.
_UNSENDABLE_WORDS = re.compile(r"(prompt|input) is too long|context limit|\bimages?\b", re.IGNORECASE)
_ACCOUNT_WORDS = re.compile(
    r"credit balance|billing|(usage|spend(ing)?) limit|organization has been disabled|data retention"
    r"|model identifier|inference profile",
    re.IGNORECASE,
)


def classify(error: Exception, choice: Choice) -> Exception:
    import anthropic
    import httpx2

    if isinstance(error, anthropic.APIStatusError):
        return _by_status(error, choice)
    if isinstance(error, anthropic.APIConnectionError):
        return PassingFault(f"{error.request.url.host} cannot be reached: {error.__cause__ or error}", unreachable=True)
    if isinstance(error, httpx2.TransportError | OSError | anthropic.RetryableError | json.JSONDecodeError):
        return PassingFault(f"The reply was cut off: {error}")
    return Halt("provider", f"A request to {choice.via or 'Claude'} failed: {type(error).__name__}: {error}")


def _by_status(error: Any, choice: Choice) -> Exception:
    status, code = error.status_code, error.error_code or ""
    said = well_formed(shorten(unquoted(str(error.api_message or error.message), choice.provider), 500))
    # An error in mid-stream has status 200, so only its type tells.
    is_invalid = status in (400, 422) or (status == 200 and error.type == "invalid_request_error")
    is_passing = status in (408, 409, 429) or status >= 500 or error.type in _PASSING_TYPES or code in _PASSING_CODES
    if status == 413 or code in _UNSENDABLE_CODES or (is_invalid and _UNSENDABLE_WORDS.search(said)):
        return Overflow(said)
    if is_passing and "spend_limit" not in code and error.response.headers.get("x-should-retry") != "false":
        crowded = status in (429, 529) or error.type in ("overloaded_error", "rate_limit_error")
        return PassingFault(f"{error.type or status}: {said}", crowded=crowded, wait=retry_after(error.response))
    if is_invalid and not (error.type == "billing_error" or _ACCOUNT_CODES.search(code) or _ACCOUNT_WORDS.search(said)):
        return Rejected(f"{code or error.type or status}: {said}")
    advice = {
        401: f"Check {choice.provider.api_key_env or ('its `api_key_env`' if choice.via else 'ANTHROPIC_API_KEY')}.",
        403: "Check what the key is allowed to use.",
        404: f"Check the model's name, {choice.model!r}. `fanfold doctor` lists the providers and aliases.",
    }.get(status, "Check the account and the model.")
    who = choice.via or "Claude's API"
    return Halt("provider", f"{who} refused a request ({status}: {said}). {advice}")
