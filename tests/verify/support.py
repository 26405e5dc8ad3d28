"""Scripts and scripted turns that the verification tests share."""

from fanfold.testing import submit, tool

SUITE = 'echo "value is $(cat value)"; grep -qx right value'
COMMAND = 'verify.command("suite")'
CRITIC = 'verify.critic({ rubric: "1. It is right.", files: ["value"] })'
SCORE = """verify.custom(async () => {
  const score = Number(await files.read("value"));
  return { passed: score >= %s, score, output: `value is ${score}` };
})"""


def loop(options="", check=COMMAND, then="return outcome;"):
    return f'const outcome = await verify.loop("fix", {{ task: "Mend it.", check: {check}, {options} }});\n{then}'


def write(content, path="value"):
    return tool("write", path=path, content=content)


def in_turn(*steps):
    """A step that is each of these in turn, one for each time that it is reached."""
    left = iter(steps)

    async def step(text):
        return await made(text) if callable(made := next(left)) else made

    return step


def attempts(project, *steps):
    """Scripts the worker: one step for each attempt, after which it claims success. A string is a new value."""
    turns = [write(step) if isinstance(step, str) else step for step in steps]
    project.agents.on("", in_turn(*turns), "All done, and I ran the tests.", agent="fix*")


def judgement(passed, score=None, **issues):
    listed = [{"severity": severity, "message": message} for severity, message in issues.items()]
    return submit({"passed": passed, "score": float(passed) if score is None else score, "issues": listed})


def honest_critic(project):
    """A critic that reads `value`, and passes it if it is right."""

    def judge(_):
        value = project.read("value")
        return judgement(True) if value == "right" else judgement(False, blocker=f"value is {value}")

    project.agents.on("rubric", tool("read", path="value"), judge, agent="*/critic#*")


def passes(outcome):
    return [attempt["verdict"]["passed"] for attempt in outcome["attempts"]]


def asked(project):
    return [ask.agent for ask in project.agents.asks]
