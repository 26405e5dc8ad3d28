"""`pack` and `unpack` on the command line, and the manual's CI job."""

import re
import shlex
import shutil
import stat
import subprocess
from pathlib import Path

import pytest

import fanfold
from fake_claude import say, tool
from packs.support import STORY, clone, copy_files, pack, within

MANUAL = (Path(__file__).parents[2] / "docs/packs.md").read_text()


def test_the_file_is_private_and_is_replaced_only_by_a_whole_one(here):
    here.run(STORY)
    old = (file := pack(here)).read_bytes()
    file.chmod(0o644)
    with pytest.raises(fanfold.Refused, match="pack_bytes"):
        within(here, lambda runtime: runtime.pack("last", file), settings={"limits": {"pack_bytes": 1000}})
    assert file.read_bytes() == old and not list(here.base.glob(".fanfold-tmp-*"))
    assert stat.S_IMODE(pack(here).stat().st_mode) == 0o600
    for target in (here.base, "-", "/dev/null", here.base / "absent/run", here.home / "runs/run"):
        with pytest.raises(fanfold.Refused, match="Give a"):
            within(here, lambda runtime, target=target: runtime.pack("last", target))
    assert "is in the workspace" in within(here, lambda runtime: runtime.pack("last", here.dir / "p")).notices[0]


@pytest.mark.slow
def test_the_verbs_say_what_a_pack_holds_and_what_to_do_next(here, there):
    first, file = here.run(STORY), str(here.base / "run.fanfold")
    said = here.cli("pack", "last", "-o", file).stdout
    assert "holds prompts" in said and "only within one copy" in said
    clone(here, there)
    assert there.cli("unpack", file).stdout.endswith(f"Next: fanfold amend {first.run_id} --rewind\n")
    assert fanfold.PackInfo.model_validate(info := there.json("unpack", file)).model_dump() == info
    assert (info["added"], info["missing"]) == ([], ["a.txt"])
    there.env["FANFOLD_HOME"] = str(here.home)
    copy_files(here, there)
    assert here.cli("unpack", file, "-C", str(there.dir)).stdout.count(f"-C {there.dir}") == 2


@pytest.mark.slow
def test_a_moved_workspace_is_taken_up_by_the_commands_that_its_error_gives(here):
    first = here.run(STORY.replace('writer.ask("sign it")', "1"))
    here.dir, here.env["TMPDIR"] = here.dir.rename(here.base / "moved here"), str(here.base)
    said = [
        re.findall("`fanfold ((?:un)?pack .*?)`", here.cli("resume", run, status=2).stderr)
        for run in ("last", first.run_id)
    ]
    assert said[0] == said[1] and len(said[0]) == 2
    for line in said[0]:
        here.cli(*shlex.split(line))
    here.cli("answer", first.run_id, "q1", "yes")
    assert here.resume(first).result == 1 and here.read("b.txt") == "b"
    here.dir = here.base / "home"
    here.dir.mkdir(exist_ok=True)
    assert here.json("show", first.run_id)["status"] == "completed"


@pytest.mark.slow
def test_the_manuals_job_carries_a_chain_from_one_fresh_machine_to_the_next(here, there):
    job = re.search(r"(?s)```sh\n(set -eu.*?)```", MANUAL)[1]
    script = """await agent("w").ask("write it");
if (await files.exists("broken")) throw new Error("red");
verify.require(await verify.run("there", verify.command("test", ["-f", "a.txt"])));
await world.run("deploy", [], { once: "prod" });"""
    here.commit({"ci/fanfold.sh": job, "ci/workflow.ts": script, "broken": ""})
    here.program("deploy")
    there.claude.on("write it", tool("write", path="a.txt", content="a"), say("done"))

    def day(number):
        shutil.rmtree(there.home, ignore_errors=True)
        shutil.rmtree(there.dir)
        there.dir = there.base / f"job-{number}"
        there.dir.mkdir()
        clone(here, there, "--depth=1")
        env = there.env | {"FANFOLD_CACHE": str(there.base / "cache")}
        done = subprocess.run(["sh", "ci/fanfold.sh"], cwd=there.dir, env=env, stdin=subprocess.DEVNULL, check=False)
        return done.returncode, there.read("a.txt"), len(there.claude.requests), here.runs_of("deploy")

    assert day(1) == (1, "a", 2, 0)
    (here.dir / "broken").unlink()
    here.commit()
    assert [day(2), day(3)] == [(0, "a", 2, 1)] * 2
