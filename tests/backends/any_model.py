"""One scripted model on loopback, behind Messages, Responses and Chat Completions.

`on(text, *steps)` scripts the turns that follow a user's message with that text. After the last step it says "Done.".
A step is a tuple, or a function from the `Asked` to one. It becomes a call of whichever tool the client offers for it:
fanfold's own, Claude Code's or Codex's.
"""

import json
import threading
from contextlib import suppress
from dataclasses import dataclass
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

FRESH, CACHED, OUTPUT = 100, 1000, 20
SERVED = "mcp__fanfold_task__"


def say(text):
    return "say", text


def bash(command):
    return "bash", {"command": command}


def read(path):
    return "read", {"path": path}


def edit(path, old, new):
    return "edit", {"path": path, "old": old, "new": new}


def submit(result):
    return "submit_result", {"result": result}


def escalate(question):
    return "escalate", {"question": question}


def fault(status, kind="", message="scripted fault"):
    return "fault", (status, {"type": kind, "code": kind, "message": message})


def reply(status, body):
    """One that is no stream, as it is."""
    return "reply", (status, body if isinstance(body, str) else json.dumps(body))


def events(*given):
    """The stream's events, as they are."""
    return "events", given


def once(first, then):
    left = [first]
    return lambda _: left.pop() if left else then


@dataclass
class Asked:
    """One request. `entries` are each a role and a text: `user`, `tool` or `assistant`."""

    body: dict
    headers: dict
    entries: list

    @property
    def text(self):
        return "\n".join(text for _, text in self.entries)

    @property
    def results(self):
        return [text for role, text in self.entries if role == "tool"]


def _text(content):
    if isinstance(content, list):
        return "\n".join(_text(part.get("text") or part.get("content") or "") for part in content)
    return content or ""


def _entries(body):
    for item in body.get("input") or body["messages"]:
        content, role = item.get("content"), item.get("role")
        if "output" in item:
            yield "tool", _text(item["output"])
        elif role == "assistant" or item.get("type", "").endswith("_call"):
            calls = item.get("tool_calls") or item.get("arguments") or item.get("input") or ""
            yield "assistant", json.dumps([content, calls])
        elif role in ("user", "tool"):
            for part in content if isinstance(content, list) else [{"text": content}]:
                yield "tool" if part.get("type") == "tool_result" else role, _text([part])


def _for_claude_code(name, given, folder):
    if name == "edit":
        return "Edit", {
            "file_path": f"{folder}/{given['path']}",
            "old_string": given["old"],
            "new_string": given["new"],
        }
    if name == "read":
        return "Read", {"file_path": f"{folder}/{given['path']}"}
    return ("Bash", given) if name == "bash" else (SERVED * name.islower() + name, given)


def _for_codex(name, given):
    if name == "exec":
        return given
    if name == "edit":
        patch = (
            f"*** Begin Patch\n*** Update File: {given['path']}\n@@\n-{given['old']}\n+{given['new']}\n*** End Patch"
        )
        return f"text(await tools.apply_patch({json.dumps(patch)}));"
    if name in ("bash", "read"):
        line = given.get("command") or f"cat {given['path']}"
        return f"text(await tools.exec_command({json.dumps({'cmd': line, 'yield_time_ms': 30_000})}));"
    return f"text(await tools.{SERVED}{name}({json.dumps(given)}));"


def _messages(body, number, name, given):
    if name == "say":
        start, delta = {"type": "text", "text": ""}, {"type": "text_delta", "text": given}
    else:
        if not any(tool["name"] == "submit_result" for tool in body["tools"]):
            folder = json.dumps(body).partition("Primary working directory: ")[2].partition("\\n")[0]
            name, given = _for_claude_code(name, given, folder)
        start = {"type": "tool_use", "id": f"toolu_{number}", "name": name, "input": {}}
        delta = {"type": "input_json_delta", "partial_json": json.dumps(given)}
    usage = {"input_tokens": FRESH, "cache_read_input_tokens": CACHED, "output_tokens": OUTPUT}
    usage["cache_creation_input_tokens"] = number  # Claude Code tells of its context only when that changes.
    message = {"id": f"msg_{number}", "type": "message", "role": "assistant", "model": body["model"], "content": []}
    yield {"type": "message_start", "message": message | {"usage": usage}}
    yield {"type": "content_block_start", "index": 0, "content_block": start}
    yield {"type": "content_block_delta", "index": 0, "delta": delta}
    yield {"type": "content_block_stop", "index": 0}
    yield {
        "type": "message_delta",
        "delta": {"stop_reason": "end_turn" if name == "say" else "tool_use"},
        "usage": usage,
    }
    yield {"type": "message_stop"}


def _responses(body, number, name, given):
    response = {"id": f"resp_{number}"}
    yield {"type": "response.created", "response": response}
    thought = {"type": "reasoning", "id": f"rs_{number}", "summary": [], "encrypted_content": f"sealed-{number}"}
    yield {"type": "response.output_item.done", "item": thought}
    if name == "say":
        item = {"type": "message", "id": f"msg_{number}", "role": "assistant", "content": []}
        yield {"type": "response.output_item.added", "item": item}
        yield {"type": "response.output_text.delta", "item_id": item["id"], "delta": given}
        item = item | {"content": [{"type": "output_text", "text": given}]}
    elif "prompt_cache_key" in body:  # Only Codex sends that.
        item = {
            "type": "custom_tool_call",
            "call_id": f"call_{number}",
            "name": "exec",
            "input": _for_codex(name, given),
        }
    else:
        item = {"type": "function_call", "call_id": f"call_{number}", "name": name, "arguments": json.dumps(given)}
    yield {"type": "response.output_item.done", "item": item}
    usage = {"input_tokens": FRESH + CACHED, "output_tokens": OUTPUT, "total_tokens": FRESH + CACHED + OUTPUT}
    usage["input_tokens_details"] = {"cached_tokens": CACHED}
    yield {"type": "response.completed", "response": response | {"usage": usage}}


def chunk(finish=None, **delta):
    return {"choices": [{"index": 0, "delta": delta, "finish_reason": finish}]}


def _chat(body, number, name, given):
    yield chunk(role="assistant", reasoning_content=f"sealed-{number}")
    if name == "say":
        yield from (chunk(content=given[:3]), chunk(content=given[3:]), chunk("stop"))
    else:
        text = json.dumps(given)
        yield chunk(
            tool_calls=[{"index": 0, "id": f"call_{number}", "function": {"name": name, "arguments": text[:5]}}]
        )
        yield from (chunk(tool_calls=[{"index": 0, "function": {"arguments": text[5:]}}]), chunk("tool_calls"))
    counts = {"prompt_tokens": FRESH + CACHED, "completion_tokens": OUTPUT}
    yield {"choices": [], "usage": counts | {"prompt_tokens_details": {"cached_tokens": CACHED}}}


_APIS = {"messages": _messages, "responses": _responses, "completions": _chat}


class _Handler(BaseHTTPRequestHandler):
    def log_message(self, *_):
        pass

    def do_GET(self):
        is_listing = self.path == "/v1/models" and self.server.listed
        self._send(200 if is_listing else 404, json.dumps({"data": self.server.listed}))

    def do_POST(self):
        body = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
        if not (api := _APIS.get(self.path.partition("?")[0].rpartition("/")[2])):
            return self._send(404, "{}")
        number, (name, given) = self.server.step(
            Asked(body, {k.lower(): v for k, v in self.headers.items()}, list(_entries(body)))
        )
        if name == "reply":
            return self._send(*given)
        if name == "fault":
            return self._send(given[0], json.dumps({"type": "error", "error": given[1]}))
        if api is _messages and not body.get("stream"):
            return self._send(200, json.dumps(next(api(body, number, name, given))["message"]))
        stream = given if name == "events" else api(body, number, name, given)
        lines = ((f"event: {e['type']}\n" if "type" in e else "") + f"data: {json.dumps(e)}\n\n" for e in stream)
        return self._send(200, "".join(lines), "text/event-stream")

    def _send(self, status, text, kind="application/json"):
        with suppress(ConnectionError):
            self.send_response(status)
            self.send_header("Content-Type", kind)
            self.send_header("Retry-After", "0")
            self.end_headers()
            self.wfile.write(text.encode())


class AnyModel(ThreadingHTTPServer):
    daemon_threads = True

    def __init__(self):
        super().__init__(("127.0.0.1", 0), _Handler)
        self.url = f"http://127.0.0.1:{self.server_port}"
        self.requests, self.listed = [], []
        self._rules, self._count, self._lock = {}, 0, threading.Lock()
        threading.Thread(target=self.serve_forever, args=(0.02,), daemon=True).start()

    def close(self):
        self.shutdown()
        self.server_close()

    def on(self, text, *steps):
        self._rules[text] = steps

    def step(self, asked):
        # The agents also ask for a title, in requests with no tools or with a format.
        is_aside = "x-app" in asked.headers and not asked.body.get("tools")
        is_aside |= "prompt_cache_key" in asked.body and "format" in asked.body.get("text", {})
        with self._lock:
            self._count += 1
            number = self._count
            if not is_aside:
                self.requests.append(asked)
        for at, (role, text) in [] if is_aside else reversed(list(enumerate(asked.entries))):
            if role == "user" and (found := [(text.rfind(key), key) for key in self._rules if key in text]):
                steps = self._rules[max(found)[1]][sum(role == "assistant" for role, _ in asked.entries[at:]) :]
                if steps:
                    return number, steps[0](asked) if callable(steps[0]) else steps[0]
                break
        return number, say("Done.")
