"""Reads settings: the user's config.toml, then the workspace's, then the environment, then what the caller gives."""

from __future__ import annotations

import difflib
import math
import os
import re
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import fields, replace
from pathlib import Path
from typing import Any

from fanfold.compiler import decode
from fanfold.contract.errors import Refused
from fanfold.contract.limits import Limits
from fanfold.contract.lineup import EFFORTS
from fanfold.contract.settings import BUDGETS, NO_CLUSTER, PER_RUN, Price, Settings
from fanfold.host import provider_tables, server_tables
from fanfold.workspace import environment

# A repository could otherwise widen what agents reach, hide what they cost, or choose where prompts, keys and files go.
_USER_ONLY = ("writable", "prices", "providers", "models", "mcp_servers", "cluster")
_SWITCHES = ("sync_journal", "namespaces", "instructions")
_LIMITS = tuple(field.name for field in fields(Limits))
_KEYS = tuple(field.name for field in fields(Settings))
_CLUSTER = re.compile(rf"(?:[\w.-]+|\[[\da-fA-F:]+\]):\d{{1,5}}|auto|{NO_CLUSTER}", re.ASCII)
_BUDGET_VARIABLES = [f"FANFOLD_{key.upper()}" for key in BUDGETS]


def state_folder() -> Path:
    import platformdirs

    return Path(os.environ.get("FANFOLD_HOME") or platformdirs.user_state_dir("fanfold")).expanduser().resolve()


def config_folder() -> Path:
    import platformdirs

    return Path(platformdirs.user_config_dir("fanfold"))


def workspace_folder(given: str | os.PathLike[str]) -> Path:
    try:
        folder = Path(given).expanduser().resolve(strict=True)
    except (OSError, RuntimeError, ValueError):
        folder = None
    if folder is None or not folder.is_dir():
        raise Refused("NotFound", f"The workspace {os.fspath(given)!r} is not a folder. Give one that exists.")
    return folder


def load(workspace: Path, given: Mapping[str, Any] | None = None) -> Settings:
    user, project = config_folder() / "config.toml", workspace / ".fanfold" / "config.toml"
    settings = apply(Settings(), _read(user), str(user))
    for key in (local := _read(project)).keys() & _USER_ONLY:
        raise _bad(str(project), f"`{key}` cannot be set by a workspace. Move it to {user}.")
    settings = apply(settings, local, str(project))
    # Other FANFOLD_ variables may be a script's own, but a misspelt budget would cost money.
    for variable in os.environ:
        if variable.startswith("FANFOLD_MAX_") and variable not in _BUDGET_VARIABLES:
            raise _bad(variable, f"it is not a setting. Use one of: {', '.join(_BUDGET_VARIABLES)}.")
    for key in (*PER_RUN, *_SWITCHES, *_LIMITS):
        if text := os.environ.get(variable := f"FANFOLD_{key.upper()}", "").strip():
            value = _from_text(key, text)
            settings = apply(settings, {"limits": {key: value}} if key in _LIMITS else {key: value}, variable)
    settings = apply(settings, given or {}, "The settings given")
    environment.withhold(provider.api_key_env for provider in settings.providers.values() if provider.api_key_env)
    environment.withhold(filter(None, (server.bearer_token_env_var for server in settings.mcp_servers.values())))
    return settings


def apply(settings: Settings, given: Mapping[str, Any], origin: str) -> Settings:
    """Lays values, shaped like config.toml, over settings. None leaves a setting as it is."""
    changes: dict[str, Any] = {}
    for key, value in _known(given, _KEYS, origin).items():
        if key == "limits":
            changes[key] = replace(
                settings.limits, **{k: _number(k, v, origin) for k, v in _known(value, _LIMITS, origin).items()}
            )
        elif key == "prices" and isinstance(value, Mapping):
            changes[key] = {
                **settings.prices,
                **{model: _price(rates, f"{origin}, price of {model}") for model, rates in value.items()},
            }
        elif key == "providers" and isinstance(value, Mapping):
            changes[key] = dict(settings.providers)
            for name, table in value.items():
                with _explained(f"{origin}, [providers.{name}]"):
                    changes[key][name] = provider_tables.provider(name, table, settings.providers.get(name))
        elif key == "mcp_servers" and isinstance(value, Mapping):
            changes[key] = dict(settings.mcp_servers)
            for name, table in value.items():
                with _explained(f"{origin}, [mcp_servers.{name}]"):
                    changes[key][name] = server_tables.server(name, table)
        elif key == "models" and isinstance(value, Mapping):
            with _explained(f"{origin}, [models]"):
                changes[key] = provider_tables.aliases(value, settings.models)
        elif (
            key == "writable"
            and isinstance(value, list | tuple)
            and all(isinstance(v, str | os.PathLike) for v in value)
        ):
            with _explained(origin):
                changes[key] = (*settings.writable, *provider_tables.folders(value))
        elif (
            (key == "model" and isinstance(value, str) and value.strip())
            or (key == "cluster" and isinstance(value, str) and _CLUSTER.fullmatch(value))
            or (key == "effort" and value in EFFORTS)
            or (key in _SWITCHES and isinstance(value, bool))
        ):
            changes[key] = value
        elif key in _WANTED:
            raise _bad(origin, f"`{key}` must be {_WANTED[key]}, not {value!r}.")
        else:
            changes[key] = _number(key, value, origin)
    return replace(settings, **changes)


_WANTED = {
    "prices": "a table of models",
    "providers": "a table of providers",
    "models": "a table of aliases",
    "mcp_servers": "a table of servers",
    "writable": "a list of folders",
    "model": "a model's name",
    "cluster": f'the HOST:PORT of a Ray head, "auto" for the one that this machine has joined, or "{NO_CLUSTER}"',
    "effort": f"one of {', '.join(EFFORTS)}",
    **dict.fromkeys(_SWITCHES, "true or false"),
}


def _known(given: Any, keys: tuple[str, ...], origin: str) -> dict[str, Any]:
    if not isinstance(given, Mapping):
        raise _bad(origin, f"a table was expected, not {given!r}.")
    for key in given.keys() - keys:
        close = difflib.get_close_matches(str(key), keys, 1)
        hint = (
            "Put it under [limits]."
            if key in _LIMITS
            else f"Did you mean `{close[0]}`?"
            if close
            else f"Use one of: {', '.join(keys)}."
        )
        raise _bad(origin, f"`{key}` is not a setting. {hint}")
    return {key: value for key, value in given.items() if value is not None}


def _number(key: str, value: Any, origin: str) -> Any:
    fractional = key.endswith(("_usd", "_seconds"))
    may_be_zero = key.startswith("max_") or key in ("ask_repairs", "ask_reminders")
    fits = type(value) in (int, float) and 0 <= value < math.inf and (value > 0 or may_be_zero)
    if not fits or not (fractional or value == int(value)):
        wanted = f"a {'' if fractional else 'whole '}number {'from' if may_be_zero else 'above'} 0"
        raise _bad(origin, f"`{key}` must be {wanted}, not {value!r}.")
    # No run reaches these, and beyond them timers and buffers overflow.
    value = min(value, 10**6 if key.endswith("_seconds") else 2**50)
    return float(value) if fractional else int(value)


def _price(rates: Any, origin: str) -> Price:
    known = _known(rates, tuple(field.name for field in fields(Price)), origin)
    if not {"input", "output"} <= known.keys() or not all(
        type(v) in (int, float) and 0 <= v < math.inf for v in known.values()
    ):
        raise _bad(origin, "give `input` and `output` as dollars per million tokens.")
    return Price(**known)


def _from_text(key: str, text: str) -> Any:
    if key in _SWITCHES:
        return {"1": True, "true": True, "0": False, "false": False}.get(text.lower(), text)
    try:
        return text if key in ("model", "effort", "cluster") else float(text)
    except ValueError:
        return text


def _read(path: Path) -> dict[str, Any]:
    if not path.is_file():
        return {}
    import tomllib

    try:
        return tomllib.loads(decode(path.read_bytes(), "It"))
    except Refused as error:
        raise _bad(str(path), f"line {error.diagnostics[0].line} cannot be read. {error.message}") from error
    except (OSError, ValueError, RecursionError) as error:
        raise _bad(str(path), f"it cannot be read ({error}). Correct or remove it.") from error


@contextmanager
def _explained(origin: str) -> Iterator[None]:
    try:
        yield
    except ValueError as error:
        raise _bad(origin, str(error)) from None


def _bad(origin: str, problem: str) -> Refused:
    return Refused("InvalidSetting", f"{origin}: {problem}")
