"""Pinned npm packages for the tests that run real programs. One copy of each stays in pytest's cache."""

import fcntl
import subprocess

import pytest

from clients import loopback

QUIET_CODEX = """
model_provider = "scripted"
check_for_update_on_startup = false
analytics.enabled = false
feedback.enabled = false
features.daemon_auto_start = false
features.plugins = false
"""


def install(config, *packages):
    """Gives the folder that holds their node_modules."""
    if reason := loopback.why_not():
        pytest.skip(f"there is no network namespace to run a client in: {reason}")
    folder = config.cache.mkdir("+".join(package.rpartition("/")[2] for package in packages))
    with (folder / "lock").open("w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        if not (folder / "package-lock.json").exists():
            flags = ["--ignore-scripts", "--no-audit", "--no-fund", f"--prefix={folder}"]
            subprocess.run(["npm", "install", *flags, *packages], check=True)
    return folder
