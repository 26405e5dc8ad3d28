"""What a command has left running."""

from __future__ import annotations

import socket
from typing import Protocol


class Background(Protocol):
    @property
    def alive(self) -> bool: ...


class Kept:
    """Holds the socket to the command's keeper, which exits when the last of those processes has."""

    def __init__(self, keeper: socket.socket) -> None:
        self._keeper: socket.socket | None = keeper

    @property
    def alive(self) -> bool:
        try:
            if self._keeper:
                self._keeper.recv(1)
        except BlockingIOError:
            return True
        except OSError:
            pass
        self.close()
        return False

    def close(self) -> None:
        if self._keeper:
            self._keeper.close()
            self._keeper = None
