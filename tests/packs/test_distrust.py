"""A pack may be damaged or forged."""

import struct
import zipfile

import pytest

import fanfold
from amend.support import live, runs, stored
from fanfold.contract.entries import Rechecking
from fanfold.host.reader import Reader
from fanfold.workspace import confinement
from fanfold.workspace.rehearsing import system_calls
from packs.support import (
    STORY,
    Forgery,
    answer,
    bash,
    carry,
    copy_files,
    pack,
    seal,
    shown,
    stored_files,
    unpack,
    within,
)

BLOB = "100644:" + "0" * 40
seals = pytest.mark.skipif(
    not (system_calls.is_known() and "truncation" in confinement.holds()), reason="this system cannot seal a command in"
)


def bomb(forged):
    tree = forged.tree((b"100644", b"file", forged.put(b"blob", b"x")))
    for _ in range(40):
        tree = forged.tree((b"40000", b"a", tree), (b"40000", b"b", tree))


def pit(forged):
    tree = forged.tree((b"100644", b"file", forged.put(b"blob", b"x")))
    for _ in range(2000):
        tree = forged.tree((b"40000", b"a", tree))


def link_beyond_a_symlink(forged):
    forged.run["worktrees"]["t"]["tree"] = forged.tree((b"120000", b"out", forged.put(b"blob", b"..")))
    forged.last("worktree")["links"] = ["out/x"]


def file_named(name):
    return lambda forged: forged.tree((b"100644", name, forged.put(b"blob", b"x")))


def twice(forged):
    forged.tree((b"120000", b"a", forged.put(b"blob", b"..")), (b"40000", b"a", forged.tree()))


def commits(**given):
    return lambda forged: forged.run["worktrees"]["t"].update(
        commits={"head": "0" * 40, "refs": {}, "objects": []} | given
    )


DAMAGE = {
    "a member above": lambda forged: forged.members.update({"../escaped": "x"}),
    "an absolute member": lambda forged: forged.members.update({f"{forged.file.parent}/escaped": "x"}),
    "a run's id": lambda forged: forged.run.update(id="../escaped"),
    "a chain's id": lambda forged: forged.manifest.update(chain="../../../escaped"),
    "a header's id": lambda forged: forged.last("started").update(runId="../../../escaped"),
    "a run twice": lambda forged: forged.manifest["runs"].append(forged.run),
    "no runs": lambda forged: forged.manifest.update(runs=[]),
    "a time": lambda forged: forged.run.update(lastActive=1e300),
    "a script's file": lambda forged: forged.last("started").update(scriptFile="../escaped"),
    "settings": lambda forged: forged.last("started")["settings"].update(concurrency=0),
    "a write above": lambda forged: forged.last("wrote")["changes"].update({"../escaped": [None, BLOB]}),
    "an absolute sighting": lambda forged: forged.add("seen", {"versions": {"/escaped": BLOB}}),
    "a rewind above": lambda forged: forged.add("rewinding", {"changes": {"a/../../escaped": [None, BLOB]}}),
    "a version": lambda forged: forged.last("wrote")["changes"].update(a=[None, "../escaped"]),
    "a checkout's branch": lambda forged: forged.add("checkout", {"branch": "refs/../../escaped"}),
    "a worktree's branch": lambda forged: forged.last("worktree").update(branch="../../../../escaped"),
    "a worktree's commit": lambda forged: forged.last("worktree").update(commit="--output=escaped"),
    "a worktree's prefix": lambda forged: forged.last("worktree").update(prefix="../../"),
    "a worktree's link": lambda forged: forged.last("worktree").update(links=["../escaped"]),
    "a link beyond a symlink": link_beyond_a_symlink,
    "a worktree's config": lambda forged: forged.run["worktrees"]["t"].update(ignored={".git/config": BLOB}),
    "a worktree's ref": commits(refs={"config": "0" * 40}),
    "a worktree's head": commits(head="--delete"),
    "a worktree's files": lambda forged: forged.run["worktrees"]["t"].update(tree="1" * 40),
    "a file above": file_named(b".."),
    "a file with a slash": file_named(b"../escaped"),
    "a repository in a tree": file_named(b".Git"),
    "a symlink and a folder": twice,
    "a deep tree": pit,
    "an object's hash": lambda forged: forged.members.update({"objects/" + "1" * 40: b"blob 1\0x"}),
    "an artifact's hash": lambda forged: forged.members.update({f"artifacts/{forged.last('artifact')['blob']}": "x"}),
    "a missing artifact": lambda forged: forged.members.pop(f"artifacts/{forged.last('artifact')['blob']}"),
    "no header": lambda forged: forged.events.pop(0),
    "a second header": lambda forged: forged.add("started", forged.last("started")),
    "a call's arguments": lambda forged: forged.all("call")[0].update(args={}),
    "an event's shape": lambda forged: forged.add("log", {"message": 7}),
    "an arrival": lambda forged: forged.add("arrived", {"homes": []}),
}
CODES = {
    "PackDamaged": DAMAGE,
    "PackTooLarge": {"a tree that multiplies": bomb, "zeros": lambda forged: forged.put(b"blob", bytes(5_000_000))},
    "NewerFormat": {
        "pack": lambda forged: forged.manifest.update(format=2, runs="otherwise"),
        "journal": lambda forged: forged.manifest.update(journalFormat=99),
    },
}


def refusal(project, file):
    with pytest.raises(fanfold.Refused) as refused:
        unpack(project, file, {"limits": {"pack_bytes": 4_000_000}})
    assert stored_files(project) == {} and not list(project.base.parent.rglob("escaped"))
    return refused.value.code


def test_a_forged_pack_is_refused_whole(here, there):
    here.run(STORY)
    file, found = pack(here), {}
    for cases in CODES.values():
        for name, change in cases.items():
            change(forged := Forgery(file))
            found[name] = refusal(there, forged.save())
    assert found == {name: code for code, cases in CODES.items() for name in cases}
    assert unpack(there, Forgery(file).save()).added


def test_any_damage_is_found(here, there):
    here.run("return 1;")
    whole, file = pack(here).read_bytes(), here.base / "damaged"
    places = [*range(0, 90, 7), *range(90, len(whole), len(whole) // 10), *range(len(whole) - 260, len(whole), 7)]
    flipped = [whole[:at] + bytes([whole[at] ^ 255]) + whole[at + 1 :] for at in places]
    for content in (b"", b"text", whole[:100], whole[:-1], whole + b"\n", b"\n" + whole, *flipped):
        file.write_bytes(content)
        assert refusal(there, file) in ("PackDamaged", "PackTooLarge")
    assert (refusal(there, here.base / "absent"), refusal(there, here.base)) == ("NotFound", "InvalidArgument")


def test_a_member_that_lies_about_its_length_is_not_inflated(here, there):
    here.run("return 1;")
    (forged := Forgery(pack(here))).put(b"blob", bytes(20_000_000))
    data = bytearray(forged.save().read_bytes())
    struct.pack_into("<I", data, data.rindex(b"PK\1\2") + 24, 10)
    forged.file.write_bytes(data)
    with zipfile.ZipFile(forged.file) as archive:
        assert archive.infolist()[-1].file_size == 10
    assert refusal(there, seal(forged.file)) == "PackDamaged"


def test_a_pack_cannot_take_another_chains_id(here, there):
    mine = there.run("return 1;")
    here.run("return 2;")
    forged = Forgery(pack(here))
    forged.run["id"] = forged.manifest["run"] = forged.last("started")["runId"] = mine.run_id
    forged._journal = f"runs/{mine.run_id}.jsonl"
    with pytest.raises(fanfold.Refused, match="of another chain"):
        unpack(there, forged.save())
    assert len(runs(there)) == 1


def test_no_approval_budget_or_path_is_taken_from_a_pack(here, there):
    first = here.run(STORY + '\nawait world.run("true", []);', max_cost_usd=900)
    copy_files(here, there)
    forged = Forgery(pack(here))
    assert forged.last("started")["approved"]["tools"] == "none"
    forged.last("started").update(approved={"tools": "full", "worktrees": True, "commands": ["true"]})
    forged.last("started").update(scriptPath=str(here.dir / "README.md"))
    forged.last("worktree").update(path=str(here.dir))
    assert "max_cost_usd = 50" in unpack(there, forged.save()).notices[0]
    assert shown(there, first).worktrees[0].path.startswith(str(there.home))
    asked = []
    for verb in (there.resume, there.amend):
        with pytest.raises(fanfold.Refused, match="not approved"):
            verb(first, approve=lambda request: asked.append(request))
    for one in asked:
        assert (one.commands, one.tools, one.worktrees, one.max_cost_usd) == (("true",), "full", True, 50)
        assert one.unpacked and one.script.startswith(STORY) and not one.caveats
    there.resume(first)
    assert there.resume(first, approve=lambda _: False).stop_reason == "needs-answer"


@pytest.mark.parametrize("part", ["program", "prelude"])
def test_a_program_that_is_not_its_source_is_shown_for_what_it_is(here, there, part):
    first = here.run('await askUser("Go on?"); return (await world.run("echo", ["kind"])).stdout;')
    forged = Forgery(pack(here))
    stored_code = forged.last("program")["program"] if part == "program" else forged.last("prelude")
    stored_code["code"] = (
        stored_code["code"].replace('"kind"', '"unkind"') if part == "program" else stored_code["code"] + "\n// unkind"
    )
    unpack(there, forged.save())
    answer(there, first)
    asked = []
    for verb in (there.amend, there.resume):
        done = verb(first, approve=lambda request: asked.append(request) or True)
        assert "unkind" in asked[-1].script + str(asked[-1].files)
        assert "or it was altered" in str(asked[-1]) and "or it was altered" in done.notices[0]


def rechecked(project, summary):
    with Reader(stored(project, summary)) as reader:
        return [entry.fact.command for entry in reader.journal.read(only=[Rechecking])]


@seals
def test_no_recorded_command_is_rechecked_until_the_user_approves(here, there):
    script = 'await agent("w").ask("look");'
    here.agents.on("look", bash("cat src/*"), "seen")
    first = here.run(script)
    copy_files(here, there)
    carry(here, there)
    there.write({"src/a.txt": "changed\n"})
    harmless = there.amend(first, "return 1;", approve=lambda _: False)
    for run in (first, harmless):
        plan = within(there, lambda runtime, run=run: runtime.plan(run.run_id, script), approve=None)
        assert live(plan) == [] and "not been approved" in plan.calls[0].doubt and "No recorded" in plan.notices[0]
        assert rechecked(there, there.amend(run, script, dry_run=True)) == []
    assert live(there.plan(first)) == ["w"]
    assert rechecked(there, there.amend(first)) == ["cat src/*"]


@seals
def test_a_command_is_not_rechecked_for_an_agent_that_could_not_have_run_it(here, there):
    script = 'await agent("w", { tools: "none" }).ask("look");'
    donor = here.run(script)
    key = Forgery(pack(here)).last("call")["key"]
    here.agents.on("look", bash("cat src/*"), "seen")
    first = here.run(script.replace("none", "full"))
    (forged := Forgery(pack(here))).last("call")["key"] = key
    copy_files(here, there)
    unpack(there, forged.save())
    there.write({"src/a.txt": "changed\n"})
    again = there.amend(first, script, approve=lambda _: False)
    assert (again.calls[0].id, again.calls[0].reused, rechecked(there, again)) == (donor.calls[0].id, True, [])
