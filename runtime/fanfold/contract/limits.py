"""Every limit, with its default."""

from __future__ import annotations

import os
from dataclasses import dataclass, field

KIB = 1024
MIB = 1024 * KIB
GIB = 1024 * MIB


@dataclass(frozen=True, kw_only=True)
class Limits:
    """Sizes are in bytes and times in seconds. Past a limit fanfold rejects or stops; it never truncates silently."""

    script_bytes: int = MIB
    check_seconds: float = 20
    check_memory_bytes: int = GIB
    sandbox_memory_bytes: int = 256 * MIB
    sandbox_cpu_seconds: float = 10
    glob_paths: int = 2000
    grep_matches: int = 2000
    grep_bytes: int = 256 * KIB
    file_bytes: int = 16 * MIB
    stream_bytes: int = 16 * MIB
    result_bytes: int = 16 * MIB
    git_diff_bytes: int = 512 * KIB
    git_log_commits: int = 100
    reports: int = 65_536
    report_bytes: int = MIB
    reports_total_bytes: int = GIB
    log_bytes: int = 256 * MIB
    artifact_ids: int = 32
    artifact_versions: int = 16
    artifact_file_bytes: int = 20 * MIB
    artifact_markdown_bytes: int = 256 * KIB
    ask_repairs: int = 3
    ask_reminders: int = 1
    ask_turns: int = 200
    ask_idle_turns: int = 8
    tool_output_bytes: int = 48 * KIB
    commands_at_once: int = field(default_factory=lambda: max(8, os.cpu_count() or 1))
    calls: int = 1_000_000
    dry_run_calls: int = 1000
    function_seconds: float = 300
    snippet_seconds: float = 60
    snippet_result_bytes: int = 256 * KIB
    pack_bytes: int = GIB
    snapshot_seconds: float = 30
    setup_seconds: float = 1800
    node_wait_seconds: float = 30
    recheck_seconds: float = 900
    provider_retry_seconds: float = 600
    stall_seconds: float = 300


def size(count: int) -> str:
    """A byte count as the docs write it: `16 MiB`."""
    for unit, name in ((GIB, "GiB"), (MIB, "MiB"), (KIB, "KiB")):
        if count >= unit:
            return f"{count / unit:.4g} {name}"
    return f"{count} bytes"
