"""From a script to a program, or to diagnostics."""

from fanfold.compiler.arguments import bind_arguments, type_of_args
from fanfold.compiler.building import Compiler
from fanfold.compiler.header import read_header, with_header
from fanfold.compiler.meta import is_claude_code
from fanfold.compiler.positions import locate
from fanfold.compiler.source import decode
from fanfold.compiler.surroundings import Surroundings

__all__ = [
    "Compiler",
    "Surroundings",
    "bind_arguments",
    "decode",
    "is_claude_code",
    "locate",
    "read_header",
    "type_of_args",
    "with_header",
]
