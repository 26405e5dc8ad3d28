"""A program that passes MCP messages to an ask's server, for an agent that has MCP over standard streams only."""

import os
import sys
from http.client import HTTPConnection

if __name__ == "__main__":
    for line in filter(bytes.strip, sys.stdin.buffer):
        server = HTTPConnection("127.0.0.1", int(sys.argv[1]))
        server.request("POST", "/mcp", line, {"Authorization": os.environ["TOKEN"]})
        if reply := server.getresponse().read():
            print(reply.decode(), flush=True)
