"""Scores amends against new runs. The tests use a small one, and the benchmarks the whole.

A first run surveys, has many agents write at once, formats, reviews and tests. Each trial edits the script or the
files, and amends. The truth is a new run of that script on the original files with the same edits. An agent's answer is
a digest of what its tools showed, so an ask still *holds* if the truth's answer is the first run's, and is otherwise
*stale*.
"""

import hashlib
import json
import random
import re
import shlex
import subprocess
import sys
from collections import Counter
from dataclasses import dataclass, field

from fake_claude import FakeClaude, say, tool
from project import DUMMY_KEY

PYTHON = f"{shlex.quote(sys.executable)} -S"
GIT = "git -c user.name=tests -c user.email=tests@example.com"
EDITS = (
    *("writer-prompt", "revert", "hand-src", "hand-lib", "unrelated", "ignored", "user-commits", "new-writer"),
    *("hand-docs", "reader-prompt", "hand-conf", "new-file"),
)
_BY_TOOL = ["t-read", "t-grep", "t-glob", "t-ignored"]
_BY_SHELL = ["sh-grep", "sh-glob", "sh-import", "sh-ignored"]
PROFILES = {
    "tools": ([*_BY_TOOL, "t-docs", "t-lib", "think", "think"], ["w-tool", "w-grep"], ["r-read"], "think", "think"),
    "shell": (_BY_SHELL * 2, ["w-sed"], ["r-cat", "r-import"], "format", "r-tests"),
    "mixed": (
        _BY_SHELL + _BY_TOOL,
        ["w-test", "w-commit", "w-scratch", "w-grep", "w-sed", "w-test"],
        ["r-import", "r-read", "r-cat"],
        "format",
        "r-tests",
    ),
}
"""Each has its surveyors, writers, reviewers, formatter and tester."""


def _files(size):
    tests = f"""import importlib, os, random
os.makedirs('.cache', exist_ok=True)
open('.cache/last', 'w').write(str(os.getpid()))
for i in range({size}):
    module = importlib.import_module(f'src.m{{i}}')
    print(module.TOTAL, module.API)
print(f'took {{random.random():.6f}}s')
"""
    module = "from lib.shared import BASE\nVALUE = {}\nAPI = 'old'\nTOTAL = BASE + VALUE\n"
    return {f"src/m{i}.py": module.format(i) for i in range(size)} | {
        "lib/shared.py": "BASE = 100\ndef helper(): pass\n",
        "run_tests.py": tests,
        "docs/a.md": "TODO: one\n",
        "docs/b.md": "nothing\n",
        "conf/x.txt": "x=1\n",
        "conf/y.txt": "y=1\n",
        "NOTES.md": "nobody reads this\n",
        "build/gen.txt": "generated 1\n",
        ".gitignore": "build/\n.cache/\n__pycache__/\n",
    }


def _steps(style, i, api):
    """An agent's tool calls. The results of those in a tuple do not go into its answer."""
    file = f"src/m{i}.py"

    def bash(command):
        return tool("bash", command=command)

    def rewrite(seen):
        text = re.sub(r"(?m)^API = .*", f"API = '{api}'", re.sub(r"(?m)^\d+\t", "", seen[-1]))
        return tool("write", path=file, content=text + "\n")

    read, sed = tool("read", path=file), f"sed -i \"s/^API = .*/API = '{api}'/\" {file}"
    test = f"sleep 0.2; {PYTHON} -c 'import src.m{i} as m; print(m.TOTAL)'"
    commit = f"until {GIT} commit -qm m{i} {file} >/dev/null 2>&1 || git diff --quiet HEAD {file}; do sleep 0.05; done"
    return {
        "sh-grep": [bash("grep -r TODO docs | sort")],
        "sh-glob": [bash("cat conf/*.txt")],
        "sh-import": [bash(f"{PYTHON} -c 'import lib.shared as s; print(s.BASE)'")],
        "sh-ignored": [bash("cat build/*.txt")],
        "t-read": [tool("read", path="conf/x.txt")],
        "t-grep": [tool("grep", pattern="TODO")],
        "t-glob": [tool("glob", pattern="docs/*.md")],
        "t-ignored": [tool("read", path="build/gen.txt")],
        "t-docs": [tool("grep", pattern="TODO", glob="docs/**")],
        "t-lib": [tool("read", path="lib/shared.py")],
        "think": [],
        "w-tool": [read, (rewrite,)],
        "w-grep": [tool("grep", pattern="def helper"), read, (rewrite,)],
        "w-test": [read, (rewrite,), bash(test)],
        "w-sed": [bash(f"cat {file}; {sed}; {test}")],
        "w-scratch": [bash(f"grep -v API {file} > scratch{i}.tmp; cat scratch{i}.tmp; {sed}; {test}")],
        "w-commit": [bash(f"cat {file}; {sed}; {test}"), (bash(commit),)],
        "w-doc": [(bash("echo 'TODO: added' > docs/added.md"),)],
        "format": [(bash("sed -i 's/ *$//' src/*.py"),)],
        "r-read": [read],
        "r-cat": [bash(f"cat {file}")],
        "r-import": [bash(f"{PYTHON} -c 'import src.m{i} as m; print(m.TOTAL, m.API)'")],
        "r-tests": [bash(f"{PYTHON} run_tests.py")],
    }[style]


class _Agents(FakeClaude):
    def next_block(self, body, counted):
        self.requests.clear()
        job, seen = None, []
        for block in (block for m in body["messages"] if m["role"] == "user" for block in m["content"]):
            if found := re.match(r"JOB (\S+) (\d+) (\w+)", block.get("text", "")):  # A follow-up restates the task.
                job, seen = found.groups(), []
            elif block["type"] == "tool_result":
                seen.append(block["content"])
        steps = _steps(*job)
        if len(seen) < len(steps):
            step = steps[len(seen)][0] if isinstance(steps[len(seen)], tuple) else steps[len(seen)]
            return step(seen) if callable(step) else step
        shown = "|".join(text for text, step in zip(seen, steps, strict=True) if not isinstance(step, tuple))
        # A writer that finds its own work done answers the same, and nobody reports how long the tests took.
        shown = re.sub(r"API = '\w+'|took \S+" if job[0].startswith("w-") else r"took \S+", "", shown)
        return say(hashlib.sha256(shown.encode()).hexdigest()[:10])


@dataclass
class Trial:
    stages: list
    """Each is a list of jobs, and each job a list: its agent, style, number, API and any more words."""
    both: list = field(default_factory=list)
    """Shell lines for the amended files and for the truth's."""
    amended_only: list = field(default_factory=list)
    undone: set = field(default_factory=set)
    hand_fixed: set = field(default_factory=set)

    @property
    def prompts(self):
        return [{job[0]: _prompt(*job) for job in stage} for stage in self.stages]

    @property
    def script(self):
        return f"""const stages: Record<string, string>[] = {json.dumps(self.prompts)};
        const out: Record<string, string> = {{}};
        for (const stage of stages) await Promise.all(Object.entries(stage).map(async ([name, text]) => {{
          out[name] = await agent(name).ask(text); }}));
        return out;"""


def _prompt(name, style, i, api, more):
    return f"JOB {style} {i} {api}" + f" in src/m{i}.py" * name.startswith(("write", "review")) + more


class Oracle:
    def __init__(self, project, profile, size, **options):
        """`size` is the number of writers. `options` go to each run."""
        self.project, self._profile, self._size, self._options = project, profile, size, options | {"sdk": True}
        project.claude = _Agents()
        project.env |= {"ANTHROPIC_BASE_URL": project.claude.url, "ANTHROPIC_API_KEY": DUMMY_KEY}
        project.commit(_files(size))
        project.home.mkdir()
        self._save("pristine")
        self.first = project.run(self._unedited().script, **self._options)
        self._save("after")

    def _unedited(self):
        surveyors, writers, reviewers, formatter, tester = PROFILES[self._profile]

        def jobs(name, styles, count):
            return [[f"{name}{i}", styles[i % len(styles)], i, "newer", ""] for i in range(count)]

        middle = jobs("write", writers, self._size), jobs("format", [formatter], 1)
        last = jobs("review", reviewers, self._size // 2), jobs("test", [tester], 1)
        return Trial([jobs("survey", surveyors, len(surveyors)), *middle, *last])

    def _shell(self, *lines):
        for line in lines:
            done = subprocess.run(["sh", "-c", line], cwd=self.project.dir, env=self.project.env, capture_output=True)
            assert done.returncode == 0, done.stderr
        return lines and done.stdout

    def _save(self, name):
        self._shell(f"mkdir ../{name} && cp -a ../workspace ../state ../{name}")

    def _restore(self, name):
        self._shell(f"cd .. && rm -rf workspace state && cp -a {name}/workspace {name}/state .")

    def edit(self, kinds, seed):
        """Puts the files and the state as the first run left them, and makes these edits."""
        trial, rng = self._unedited(), random.Random(seed)
        for kind in sorted(kinds, key="new-writer".__eq__):
            i = rng.randrange(self._size // 2)
            if kind == "writer-prompt":
                trial.stages[1][i][3] = "newest_of_all"
            elif kind == "reader-prompt":
                rng.choice(trial.stages[0] + trial.stages[3])[4] = " Carefully."
            elif kind == "new-writer":
                trial.stages.insert(0, [["extra", "w-doc", 0, "x", ""]])
            elif kind == "revert":
                trial.amended_only.append(f"sed -i \"s/^API = .*/API = 'old'/\" src/m{i}.py")
                trial.undone.add(f"write{i}")
            elif kind == "user-commits":
                trial.amended_only.append(f"git add -A; {GIT} commit -qm wip --allow-empty")
            else:
                trial.hand_fixed |= {f"write{i}"} if kind == "hand-src" else set()
                by_hand = {
                    "hand-src": f"sed -i 's/^VALUE = .*/VALUE = 7777/' src/m{i}.py",
                    "hand-lib": "sed -i s/100/20000/ lib/shared.py",
                    "hand-docs": "echo 'TODO: two' >> docs/b.md",
                    "hand-conf": "echo x=22 > conf/x.txt",
                    "new-file": "echo 'TODO: c' > docs/c.md",
                    "unrelated": "echo more >> NOTES.md",
                    "ignored": "echo generated 22 > build/gen.txt",
                }
                trial.both.append(by_hand[kind])
        self._restore("after")
        self._shell(*trial.both, *trial.amended_only)
        return trial

    def amend(self, trial, **options):
        return self.project.amend(self.first, trial.script, **self._options, **options)

    def score(self, trial, amended, *, rewound=False, paid=()):
        """Counts by `holds` or `stale`, and by `paid`, `marked` or `unmarked`. `paid` adds asks of other runs.

        A plain amend is meant to keep the writer of a file that was then edited by hand, so that is left out.
        """
        assert amended.status == "completed", (amended.error, amended.message)
        files = self._shell("cat src/*.py docs/*")
        self._restore("pristine")
        self._shell(*trial.both)
        truth = self.project.run(trial.script, **self._options).result
        counts = Counter({"files differ": files != self._shell("cat src/*.py docs/*")})
        counts["results differ"] = rewound and truth != amended.result
        before = {name: text for stage in self._unedited().prompts for name, text in stage.items()}
        prompts = {name: text for stage in trial.prompts for name, text in stage.items()}
        for call in amended.calls:
            if before.get(call.name) == prompts[call.name] and (rewound or call.name not in trial.hand_fixed):
                stale = truth[call.name] != self.first.result[call.name] or (call.name in trial.undone and not rewound)
                how = "paid" if not call.reused or call.name in paid else "marked" if call.unchecked else "unmarked"
                counts[f"{'stale' if stale else 'holds'}, {how}"] += 1
        return +counts
