"""`fanfold.Runtime`."""

from __future__ import annotations

from fanfold.host.runtime import Host


class Runtime(Host):
    """Checks, runs, resumes and amends workflows in one workspace. Use it as `async with Runtime(...) as runtime`."""
