"""The tests that open an export, run again in Firefox, in a network namespace that has only loopback."""

import os
import re
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

from clients import loopback

HERE = Path(__file__).parent


@pytest.mark.real
def test_the_pages_hold_in_firefox(tmp_path):
    if not (firefox := shutil.which("firefox-esr")):
        pytest.skip("Debian's firefox-esr is not on PATH")
    if reason := loopback.why_not():
        pytest.skip(f"there is no network namespace to run it in: {reason}")
    env = {"PATH": os.environ["PATH"], "HOME": str(tmp_path), "LANG": "C.UTF-8", "FANFOLD_TEST_FIREFOX": firefox}
    flags = ["-q", "-m", "export and not real", "-p", "no:cacheprovider", f"--basetemp={tmp_path / 'runs'}"]
    output = {"stdout": subprocess.PIPE, "stderr": subprocess.STDOUT, "text": True}
    with loopback.started([sys.executable, "-m", "pytest", *flags, HERE], [], env=env, **output) as process:
        said = process.communicate(timeout=900)[0]
    assert process.returncode == 0 and re.search(r"\d\d passed", said), said[-6000:]
