"""The `fanfold` command. Each verb's module is imported only when that verb is used."""

from __future__ import annotations

import gc
import os
import sys
from contextlib import suppress
from importlib import import_module
from typing import NoReturn

from fanfold.contract.errors import FanfoldError
from fanfold.frontends.cli import output
from fanfold.frontends.cli.grammar import parse


def main() -> NoReturn:
    output.prepare_streams()
    gc.set_threshold(20_000)  # A long run holds many small objects and few cycles. The default rescans them often.
    words = sys.argv[1:]
    try:
        options = parse(words)
        module, _, function = options.handler.partition(":")
        status = getattr(import_module(f"{__name__}.{module}"), function)(options)
        sys.stdout.flush()
    except FanfoldError as error:
        status = output.refuse(error, as_json="--json" in words)
    except BrokenPipeError:  # Whoever was reading has seen enough.
        _discard_output()
        status = 141
    except OSError as error:
        try:
            sys.stdout.flush()
        except OSError:  # It is the output that has failed, and would again on the way out.
            _discard_output()
        status = output.refuse(
            FanfoldError("SystemError", f"{error}. Put that right, and try again."), as_json="--json" in words
        )
    except KeyboardInterrupt:
        with suppress(OSError):
            print(file=sys.stderr)
        status = 130
    sys.exit(status)


def _discard_output() -> None:
    os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
