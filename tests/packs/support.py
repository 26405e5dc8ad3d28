"""Carries chains between projects, and forges packs."""

import hashlib
import json
import shutil
import subprocess
import zipfile

import anyio

from fanfold.testing import tool

FILES = {"README.md": "hello\n", "src/a.txt": "one\ntwo\nthree\n", ".gitignore": "dist/\n.env\nnode_modules/\n"}
MANIFEST = "fanfold-pack.json"
STORY = """const writer = agent("w");
await writer.ask("write it");
const tree = await worktree("t");
await agent("t", { worktree: tree }).ask("draft it");
await artifact.markdown("note", "# So far");
await askUser("Go on?");
await tree.merge();
return writer.ask("sign it");"""


def bash(command):
    return tool("bash", command=command)


def within(project, work, **options):
    async def main():
        async with project.runtime(**options) as runtime:
            return await work(runtime)

    return anyio.run(main)


def pack(project, run="last", name="run.fanfold"):
    within(project, lambda runtime: runtime.pack(getattr(run, "run_id", run), project.base / name))
    return project.base / name


def unpack(project, file, settings=None, **options):
    return within(project, lambda runtime: runtime.unpack(file, **options), settings=settings)


def carry(source, target, run="last"):
    return unpack(target, pack(source, run))


def answer(project, run, question="q1"):
    within(project, lambda runtime: runtime.get(run.run_id).answer(question, "yes"))


def shown(project, run):
    return within(project, lambda runtime: runtime.get(run.run_id).summary())


def copy_files(source, target):
    """Every file gets a new time."""
    shutil.rmtree(target.dir)
    shutil.copytree(source.dir, target.dir, copy_function=shutil.copy, symlinks=True)


def clone(source, target, *flags):
    shutil.rmtree(target.dir)
    source.git("clone", "-q", *flags, source.dir.as_uri(), str(target.dir))


def git(folder, *words):
    who = ["-c", "user.name=tests", "-c", "user.email=tests@example.com"]
    return subprocess.run(["git", *who, *words], cwd=folder, check=True, capture_output=True, text=True).stdout


def stored_files(project):
    return {path: path.read_bytes() for path in project.home.rglob("*") if path.is_file()}


class Forgery:
    """A pack, opened for editing. `save` gives it a checksum that fits."""

    def __init__(self, file):
        self.file = file.with_name("forged.fanfold")
        with zipfile.ZipFile(file) as archive:
            self.members = {name: archive.read(name) for name in archive.namelist()}
        self.manifest = json.loads(self.members[MANIFEST])
        self.run = self.manifest["runs"][-1]
        self._journal = f"runs/{self.run['id']}.jsonl"
        self.events = [json.loads(line) for line in self.members[self._journal].splitlines()]

    def all(self, tag):
        return [data for _, one, _, data in self.events if one == tag]

    def last(self, tag):
        return self.all(tag)[-1]

    def add(self, tag, data):
        self.events.insert(-1, [self.events[-1][0], tag, None, data])

    def put(self, kind, data):
        whole = b"%s %d\0%s" % (kind, len(data), data)
        self.members[f"objects/{(name := hashlib.sha1(whole).hexdigest())}"] = whole
        return name

    def tree(self, *rows):
        return self.put(b"tree", b"".join(b"%s %s\0%s" % (mode, name, bytes.fromhex(id_)) for mode, name, id_ in rows))

    def save(self):
        self.members[MANIFEST] = json.dumps(self.manifest)
        self.members[self._journal] = "".join(json.dumps(event) + "\n" for event in self.events)
        with zipfile.ZipFile(self.file, "w", zipfile.ZIP_DEFLATED) as archive:
            archive.comment = bytes(64)
            for name, content in self.members.items():
                archive.writestr(name, content)
        return seal(self.file)


def seal(file):
    body = file.read_bytes()[:-64]
    file.write_bytes(body + hashlib.sha256(body).hexdigest().encode())
    return file
