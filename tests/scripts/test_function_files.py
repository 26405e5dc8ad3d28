"""What `--functions` finds in a file, and where its output goes."""

import json
import subprocess
import sys

import pytest

from fanfold.embedding.loading import load

SIGNED = """
import fanfold, functools, pydantic, typing
def _find(db: "Absent", rows: list["Row"], key: typing.Annotated[int, pydantic.Field(alias="from")]): ...
class Row(pydantic.BaseModel):
    id: int
class _Desk:
    @fanfold.function(effect="read")
    def look(self, id: int) -> int: return id
find, look = fanfold.function(functools.partial(_find, db=1), name="find"), _Desk().look
@functools.cache
def cached(row: "int") -> None: ...
"""
NOISY = """
import ctypes, os
def noisy() -> None:
    os.system("echo child")
    ctypes.CDLL(None).puts(b"native")
noisy()
"""


def test_signatures(tmp_path, monkeypatch):
    monkeypatch.setattr(sys, "path", [*sys.path])
    (file := tmp_path / "signed.py").write_text(SIGNED)
    found = load(str(file))
    keys = {name: list(one.signature.input_schema["properties"]) for name, one in found.items()}
    assert keys == {"find": ["rows", "from"], "look": ["id"], "cached": ["row"]}
    assert found["look"](3) == 3 and not found["look"].acts


@pytest.mark.slow
def test_no_output_reaches_stdout(project):
    project.write({"noisy.py": NOISY + "import fanfold\nnoisy = fanfold.function(noisy, effect='read')"})
    project.write({"s.ts": "await host.noisy(); return 1;"})
    argv = [sys.executable, "-m", "fanfold", "run", "s.ts", "--json", "--functions", "noisy.py"]
    done = subprocess.run(argv, cwd=project.dir, capture_output=True, text=True, check=True)
    assert json.loads(done.stdout)["result"] == 1
    assert done.stderr.count("child") == done.stderr.count("native") == 2
