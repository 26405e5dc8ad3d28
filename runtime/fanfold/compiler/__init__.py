"""From a script to a program, or to diagnostics."""

from fanfold.compiler.arguments import bind_arguments
from fanfold.compiler.header import read_header, with_header
from fanfold.compiler.pool import Compiler
from fanfold.compiler.positions import locate
from fanfold.compiler.source import decode

__all__ = ["Compiler", "bind_arguments", "decode", "locate", "read_header", "with_header"]
