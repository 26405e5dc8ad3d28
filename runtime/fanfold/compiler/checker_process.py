"""The process that runs the compiler's JavaScript, and relays its requests to tsc.

It is run by path under `python -I -S`, so that it starts quickly and can be killed whatever it is doing. It reads one
JSON request a line, and answers each with one line.
"""

import binascii
import json
import os
import signal
import sys
from _thread import start_new_thread
from queue import SimpleQueue

_ASKS, _ANSWERS = 1, 4
_STACK_BYTES = 4 << 20


def _listen(requests: "SimpleQueue[bytes]") -> None:
    try:
        for line in sys.stdin.buffer:
            requests.put(line)
    finally:
        # Our parent is gone. A busy tsc would not notice, so end the process group that the two of us share.
        os.killpg(0, signal.SIGKILL)


def _read(path: str) -> str:
    with open(path, encoding="utf-8") as file:
        return file.read()


def main(to_tsc: str, from_tsc: str, bundle: str, library: str, declarations: str, *import_paths: str) -> None:
    requests: SimpleQueue[bytes] = SimpleQueue()
    start_new_thread(_listen, (requests,))
    sys.path += import_paths
    import _quickjs
    import msgpack

    with open(int(to_tsc), "wb") as writer, open(int(from_tsc), "rb", buffering=0) as reader:
        replies = msgpack.Unpacker(reader, read_size=1 << 16, max_buffer_size=0)

        def relay(method: str, payload: str, binary: bool) -> str:
            try:
                writer.write(msgpack.packb([_ASKS, method.encode(), payload.encode()]))
                writer.flush()
                kind, _, reply = next(replies)
            except (OSError, StopIteration):
                os._exit(1)  # tsc died; the parent replaces us both
            if kind == _ANSWERS and binary:
                return binascii.b2a_base64(reply, newline=False).decode()
            return ("" if kind == _ANSWERS else "!") + str(reply, "utf-8", "replace")

        context = _quickjs.Context()
        context.set_max_stack_size(_STACK_BYTES)
        context.add_callable("relay", relay)
        context.eval(_read(bundle))
        compile_script = context.get("start")(_read(library), _read(declarations))
        while True:
            try:
                answer = compile_script(requests.get().decode())
            except _quickjs.JSException as error:
                answer = json.dumps({"failure": str(error)})
            sys.stdout.buffer.write(answer.encode() + b"\n")
            sys.stdout.buffer.flush()


if __name__ == "__main__":
    main(*sys.argv[1:])
