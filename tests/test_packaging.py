"""A wheel built from the sdist carries all that it needs, and a checkout keeps its own bundles fresh."""

import os
import runpy
import shutil
import subprocess
import sys
import tarfile
import zipfile
from pathlib import Path

import pytest

from fanfold import assets

ROOT = Path(__file__).parent.parent


def hatch(target, source, out):
    subprocess.run([sys.executable, "-m", "hatchling", "build", "-t", target, "-d", out], cwd=source, check=True)
    return next(out.iterdir())


@pytest.fixture
def unpacked(tmp_path):
    with tarfile.open(hatch("sdist", ROOT, tmp_path / "sdist")) as sdist:
        assert not [name for name in sdist.getnames() if "node_modules" in name or "_bundle" in name]
        sdist.extractall(tmp_path / "source", filter="data")
    [folder] = (tmp_path / "source").iterdir()
    if not (ROOT / "stdlib_ts/node_modules").exists():
        return folder
    assets.path("tsc")
    (folder / "stdlib_ts/node_modules").symlink_to(ROOT / "stdlib_ts/node_modules")  # spares the test a download
    return folder


def test_the_wheel_works_with_no_node(unpacked, tmp_path):
    built = hatch("wheel", unpacked, tmp_path / "wheel")
    assert "-py3-none-" in built.name and not built.name.endswith("any.whl")
    site = tmp_path / "site"
    with zipfile.ZipFile(built) as wheel:
        for entry in wheel.infolist():
            os.chmod(wheel.extract(entry, site), entry.external_attr >> 16)
    bundle = site / "fanfold/_bundle"
    assert {path.name for path in bundle.iterdir() if path.is_file() and path.stat().st_mode & 0o111} == {"tsc", "rg"}
    assert "Apache License" in (bundle / "licenses/typescript-LICENSE.txt").read_text()
    assert "MIT" in (bundle / "licenses/ripgrep-LICENSE.txt").read_text()
    assert (bundle / "prelude.js").stat().st_size
    shutil.rmtree(unpacked)
    probe = (
        "from fanfold import assets, compiler; from fanfold.contract.limits import Limits;"
        "print(assets.path('rg'), compiler.Compiler(Limits()).check('world.run(`ls`)').program.needs.commands)"
    )
    environment = {"PATH": "", "PYTHONPATH": str(site)}
    done = subprocess.run([sys.executable, "-c", probe], env=environment, capture_output=True, text=True)
    assert done.stdout == f"{bundle / 'rg'} ['ls']\n", done.stderr


def test_only_a_stale_bundle_is_rebuilt(unpacked, tmp_path):
    build = runpy.run_path(str(unpacked / "stdlib_ts/bundles.py"))["build"]
    prelude = tmp_path / "bundle/prelude.js"
    build(prelude.parent, [prelude.name])
    first = prelude.stat().st_ino
    build(prelude.parent, [prelude.name])
    assert prelude.stat().st_ino == first
    with (unpacked / "stdlib_ts/prelude/index.ts").open("a") as source:
        source.write('\nObject.assign(globalThis, { mark: "edited since" });\n')
    build(prelude.parent, [prelude.name])
    assert "edited since" in prelude.read_text()
