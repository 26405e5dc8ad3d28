"""Applies a jq predicate to standard input, and prints why it does not hold, or nothing.

A filter can loop for ever or fill memory, so this runs as a process of its own, started with `python -I -S`.
"""

import json
import resource
import sys
from collections import deque
from contextlib import suppress


def main() -> None:
    resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
    for limit, value in ((resource.RLIMIT_CPU, int(sys.argv[2])), (resource.RLIMIT_AS, 2 << 30)):
        with suppress(ValueError, OSError):  # macOS cannot cap the address space.
            resource.setrlimit(limit, (value, value))
    sys.path.append(sys.argv[1])
    import jq

    predicate, text = json.load(sys.stdin)
    try:
        last = deque(jq.compile(predicate).input_text(text), maxlen=1)
    except (ValueError, RecursionError) as error:
        print(json.dumps(f"could not be judged by jq: {str(error).strip()[:500]}"))
        return
    # As with `jq -e`, the last value decides.
    if not last or last[0] is False or last[0] is None:
        print(json.dumps(f"printed JSON for which `{predicate}` gave {json.dumps(last[0]) if last else 'nothing'}"))


if __name__ == "__main__":
    main()
