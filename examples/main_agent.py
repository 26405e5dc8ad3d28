"""A main agent that writes, runs and amends workflows through fanfold's tools, in the current folder.

    ANTHROPIC_API_KEY=... python main_agent.py "Review the uncommitted changes, and confirm each finding."

Each workflow that runs commands or has agents with tools is shown at the terminal for approval first.
"""

import argparse
import sys

import anthropic
import anyio
import anyio.to_thread
from anthropic.types import MessageParam, ToolResultBlockParam

import fanfold

SYSTEM = (
    "You do the user's task by writing workflows. Read GetWorkflowGuide first. Follow each run to its end, and use "
    "AmendWorkflow to fix or extend one. Then report what was found, what was verified and what failed."
)
MAX_TURNS = 100


def show(text: str) -> None:
    """A model wrote this, so the terminal must not obey its control characters."""
    print("".join(c if c.isprintable() or c in "\n\t" else ascii(c)[1:-1] for c in text), flush=True)


async def approve(request: fanfold.ApprovalRequest) -> bool:
    show(f"\n{request.script}\n\n{request}\nRun it? [y/N]")
    answer = await anyio.to_thread.run_sync(sys.stdin.readline)  # In a thread, so that other runs go on meanwhile.
    return answer.strip().lower() in ("y", "yes")


async def converse(client: anthropic.AsyncAnthropic, runtime: fanfold.Runtime, task: str, model: str) -> str | None:
    """Returns why it ended early, if it did."""
    messages: list[MessageParam] = [{"role": "user", "content": task}]
    for _ in range(MAX_TURNS):
        async with client.messages.stream(
            model=model, max_tokens=32_000, system=SYSTEM, tools=runtime.tools(), messages=messages
        ) as stream:
            message = await stream.get_final_message()
        if message.stop_reason not in ("tool_use", "end_turn"):
            return f"The model stopped early: {message.stop_reason}."
        results: list[ToolResultBlockParam] = []
        for block in message.content:
            if block.type == "text":
                show(block.text)
            elif block.type == "tool_use":
                reply = await runtime.call_tool(block.name, block.input)
                show(f"[{block.name}] {reply['response'].splitlines()[0][:200]}")
                results.append(
                    {
                        "type": "tool_result",
                        "tool_use_id": block.id,
                        "content": reply["response"],
                        "is_error": not reply["ok"],
                    }
                )
        if not results:
            return None
        messages += [{"role": "assistant", "content": message.content}, {"role": "user", "content": results}]
    return f"It was not done after {MAX_TURNS} turns. `fanfold runs` lists what it started."


async def main(task: str, model: str) -> str | None:
    try:
        async with anthropic.AsyncAnthropic() as client, fanfold.Runtime(approve=approve, client=client) as runtime:
            if not (client.api_key or client.auth_token or client.credentials):
                return "No Claude credentials were found. Set ANTHROPIC_API_KEY."
            return await converse(client, runtime, task, model)
    except (anthropic.AnthropicError, fanfold.FanfoldError) as error:
        return str(error)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description="Has Claude do a task in the current folder by writing workflows.")
    parser.add_argument("task")
    parser.add_argument("--model", default="claude-sonnet-5-6", help="the main agent's model")
    options = parser.parse_args()
    try:
        sys.exit(anyio.run(main, options.task, options.model))
    except KeyboardInterrupt:
        sys.exit("Interrupted. `fanfold resume last` continues a run that was going on.")
