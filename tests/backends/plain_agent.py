"""A small ACP agent: `plain_agent.py URL FOLDER [LACK ...]`.

It thinks with the Chat Completions server at URL, and keeps its sessions in FOLDER. Each LACK is something that it
is to do without: fork, load, http, system, usage, cost, totals, failures, reports or login.
"""

import json
import os
import queue
import subprocess
import sys
import threading
import urllib.error
import urllib.request
import uuid
from pathlib import Path

URL, FOLDER, LACKS = sys.argv[1], Path(sys.argv[2]), set(sys.argv[3:])
KINDS = {"bash": "execute", "read": "read", "edit": "edit", "search": "search"}
FAILURES = {401: ("access", []), 402: ("limit", []), 413: ("limit", ["new_session"]), 429: ("limit", ["retry"])}
MODELS = [{"value": "quick"}, {"value": "gpt-5.2"}]

requests, replies, cancelled = queue.Queue(), queue.Queue(), threading.Event()
state = {"dollars": 0, "model": "quick"}


def send(**message):
    print(json.dumps({"jsonrpc": "2.0", **message}), flush=True)


def update(kind, /, **fields):
    send(method="session/update", params={"sessionId": state["id"], "update": {"sessionUpdate": kind, **fields}})


def listen():
    for message in map(json.loads, sys.stdin):
        if message.get("method") == "session/cancel":
            cancelled.set()
        else:
            (requests if "method" in message else replies).put(message)
    os._exit(0)


def post(url, body, headers=()):
    opener = urllib.request.build_opener(urllib.request.ProxyHandler({}))
    return opener.open(urllib.request.Request(url, json.dumps(body).encode(), dict(headers))).read().decode()


def call_server(name, given):
    server = state["server"]
    message = {"jsonrpc": "2.0", "id": 1, "method": "tools/call", "params": {"name": name, "arguments": given}}
    if "url" in server:
        reply = post(server["url"], message, {one["name"]: one["value"] for one in server["headers"]})
    else:
        env, argv = {one["name"]: one["value"] for one in server["env"]}, [server["command"], *server["args"]]
        reply = subprocess.run(argv, env=env, input=json.dumps(message), capture_output=True, text=True).stdout
    return json.loads(reply)["result"]["content"][0]["text"]


def is_permitted(call):
    options = [{"optionId": kind, "kind": kind} for kind in ("allow_always", "allow_once", "reject_once")]
    send(id="p", method="session/request_permission", params={"toolCall": call, "options": options})
    return replies.get()["result"]["outcome"].get("optionId") == "allow_once"


def run_tool(name, given):
    if name == "exit":
        os._exit(1)
    if name == "hang":
        while not cancelled.wait(0.05):
            update("available_commands_update", availableCommands=[])
        return "Cancelled."
    if name not in KINDS and name.islower():
        if not is_permitted({"toolCallId": uuid.uuid4().hex, "title": f"{name} (fanfold_task MCP Server)"}):
            return "Permission was refused."
        return call_server(name, given)
    report = (lambda *_, **__: None) if "reports" in LACKS else update
    call = {"toolCallId": uuid.uuid4().hex, "title": name, "kind": KINDS.get(name, name.lower()), "rawInput": given}
    path, code, output = Path(given.get("path", "")).absolute(), 0, ""
    if name in ("read", "edit"):
        call["locations"] = [{"path": str(path)}]
    if name == "edit":
        call["content"] = [{"type": "diff", "path": str(path), "oldText": given["old"], "newText": given["new"]}]
    report("tool_call", **call)
    if "reports" not in LACKS and not is_permitted(call):
        code, output = None, "Permission was refused."
    elif name == "bash":
        child = subprocess.Popen(given["command"], shell=True, stdin=-3, stdout=-1, stderr=-2, text=True)
        while child.poll() is None:
            if cancelled.wait(0.01):
                return "Cancelled."
        code, output = child.returncode, child.stdout.read()
    elif name == "read":
        output = str(os.listdir(path)) if path.is_dir() else path.read_text()
    elif name == "edit":
        path.write_text(path.read_text().replace(given["old"], given["new"]))
    content = [{"type": "content", "content": {"type": "text", "text": output}}]
    ending = {"status": "completed" if code == 0 else "failed", "_meta": {"terminal_exit": {"exit_code": code}}}
    report("tool_call_update", toolCallId=call["toolCallId"], content=content, **ending)
    return output


def remember(**message):
    with (FOLDER / state["id"]).open("a") as file:
        file.write(json.dumps(message) + "\n")


def prompt(params):
    cancelled.clear()
    remember(role="user", content=params["prompt"][0]["text"])
    usage = {"inputTokens": 0, "outputTokens": 0, "cachedReadTokens": 0}
    ending = {} if "usage" in LACKS else {"usage": usage}
    while not cancelled.is_set():
        history = map(json.loads, (FOLDER / state["id"]).read_text().splitlines())
        body = {"model": state["model"], "messages": [{"role": "system", "content": state["system"]}, *history]}
        try:
            lines = post(f"{URL}/v1/chat/completions", body).split("data: ")[1:]
        except urllib.error.HTTPError as error:
            category, actions = FAILURES.get(error.code, ("request" if error.code == 400 else "service", []))
            failure = {"category": category, "severity": "error", "title": f"HTTP {error.code}", "actions": actions}
            update("agent_message_chunk", content={"type": "text", "text": "Something went wrong."})
            return {"stopReason": "end_turn", "_meta": {"jetbrains": {"air": {"sessionFailure": failure}}}}
        deltas = [choice["delta"] for line in lines for choice in json.loads(line)["choices"]]
        usage |= {key: usage[key] + more for key, more in zip(usage, (100, 20, 1000), strict=True)}
        earlier = sum(message["role"] == "assistant" for message in body["messages"])
        state["dollars"] = 0.25 + (state["dollars"] if "totals" in LACKS else 0.25 * earlier)
        cost = {} if "cost" in LACKS else {"cost": {"amount": state["dollars"], "currency": "USD"}}
        if "usage" not in LACKS:
            update("usage_update", used=1120, size=100_000, **cost)
        if not (parts := [part["function"] for delta in deltas for part in delta.get("tool_calls", ())]):
            for text in filter(None, (delta.get("content") for delta in deltas)):
                update("agent_message_chunk", content={"type": "text", "text": text})
            remember(role="assistant", content="".join(delta.get("content", "") for delta in deltas))
            return {"stopReason": "end_turn", **ending}
        name, given = parts[0]["name"], json.loads("".join(part["arguments"] for part in parts))
        remember(role="assistant", content=json.dumps([name, given]))
        remember(role="tool", content=run_tool(name, given))
        send(id="s", method="_plain/sync")  # Any cancellation that the call has led to comes before the refusal.
        replies.get()
    return {"stopReason": "cancelled", **ending}


def greet():
    sessions = {key: {} for key, lack in (("fork", "fork"), ("systemPrompt", "system")) if lack not in LACKS}
    can = {"loadSession": "load" not in LACKS, "mcpCapabilities": {"http": "http" not in LACKS}}
    return {
        "protocolVersion": 1,
        "agentInfo": {"name": "plain", "version": "0.3"},
        "agentCapabilities": can | {"sessionCapabilities": sessions},
        "authMethods": [{"id": "key", "name": "A key"}],
        "_meta": {} if "failures" in LACKS else {"jetbrains": {"air": {"capabilities": ["sessionFailure"]}}},
    }


def serve(method, params):
    if method == "initialize":
        return greet()
    if method == "session/prompt":
        return prompt(params)
    if method == "session/fork":
        (FOLDER / (copy := uuid.uuid4().hex)).write_text((FOLDER / params["sessionId"]).read_text())
        return {"sessionId": copy}
    if method == "session/set_config_option":
        state["model"] = MODELS[MODELS.index({"value": params["value"]})]["value"]
    else:
        if method == "session/load":
            (FOLDER / params["sessionId"]).stat()
        system = params.get("systemPrompt", {"content": [{"text": ""}]})["content"][0]["text"]
        state.update(id=params.get("sessionId") or uuid.uuid4().hex, server=params["mcpServers"][0], system=system)
    option = {"id": "model", "category": "model", "currentValue": state["model"], "options": MODELS}
    return {"sessionId": state["id"], "configOptions": [option]}


threading.Thread(target=listen, daemon=True).start()
print("A banner, which is no JSON.", flush=True)
while request := requests.get():
    try:
        if "login" in LACKS and request["method"] != "initialize":
            send(id=request["id"], error={"code": -32000, "message": "Authentication required"})
        else:
            send(id=request["id"], result=serve(request["method"], request["params"]))
    except (OSError, ValueError) as error:
        send(id=request["id"], error={"code": -32602, "message": str(error)})
