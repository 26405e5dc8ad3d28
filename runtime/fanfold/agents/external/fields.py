"""Reads another program's JSON. A field that is missing, or of the wrong type, is empty."""

from __future__ import annotations

from typing import Any

from fanfold.contract.entries import Json


def at(value: Any, *keys: str) -> Any:
    for key in keys:
        value = value.get(key) if isinstance(value, dict) else None
    return value


def text_at(value: Any, *keys: str) -> str:
    return found if isinstance(found := at(value, *keys), str) else ""


def list_at(value: Any, *keys: str) -> list[Any]:
    return found if isinstance(found := at(value, *keys), list) else []


def object_at(value: Any, *keys: str) -> Json:
    return found if isinstance(found := at(value, *keys), dict) else {}


def number_at(value: Any, *keys: str) -> float:
    return float(found) if type(found := at(value, *keys)) in (int, float) and 0 < found < 2**53 else 0
