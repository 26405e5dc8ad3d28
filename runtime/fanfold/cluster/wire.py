"""What the coordinator, its bridge to Ray and its nodes say to each other."""

from __future__ import annotations

import pickle
import struct
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, NamedTuple

from anyio.streams.buffered import BufferedByteReceiveStream

from fanfold.contract.limits import MIB
from fanfold.workspace.copying.ledger import Edits

VERSION = 1
"""Of all that is in this file, and of the nodes' operations."""
BATCH_BYTES = 8 * MIB
PING_SECONDS = 1
ABANDONED_SECONDS = 15
"""A node that has had no ping for this long ends its commands."""
SILENT_SECONDS = 20
"""A node or a head that has not answered for this long is lost. By then a node that is cut off has given up."""

_LENGTH = struct.Struct("=Q")


class Gone(Exception):
    """A node is lost to this run. With `for_good`, it is there, but of no use."""

    def __init__(self, why: str, for_good: bool = False) -> None:
        super().__init__(why, for_good)
        self.why, self.for_good = why, for_good


class Size(NamedTuple):
    cpus: float
    memory: float


class Machine(NamedTuple):
    id: str
    address: str
    size: Size


class Greeting(NamedTuple):
    workspace: Path
    namespaces: bool
    withheld: list[str]
    writable: list[Path]


@dataclass
class Report:
    """What a node has found in a copy since it last looked."""

    edits: Edits
    staying: list[str]
    """The ignored files and folders that it does not send, caches aside."""
    provided: list[str]
    packages: list[str]
    lingering: set[int]
    """The commands that have left something running."""
    notices: list[str] = field(default_factory=list)


def frame(message: object) -> bytes:
    return _LENGTH.pack(len(data := pickle.dumps(message))) + data


async def receive(stream: BufferedByteReceiveStream) -> Any:
    (length,) = _LENGTH.unpack(await stream.receive_exactly(_LENGTH.size))
    return pickle.loads(await stream.receive_exactly(length))
