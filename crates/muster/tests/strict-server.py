"""An MCP server that speaks only the protocol that its argument names, and exits at any other."""

import json
import sys
from typing import Any

SERVER = {"name": "strict", "version": "1"}
ARMS = [{"properties": {key: {"type": "string"}}, "required": [key]} for key in ("name", "id")]
TOOLS = [
    {"name": "who", "inputSchema": {"type": "object", "oneOf": ARMS}},
    {"name": "remove", "inputSchema": {"type": "object"}},
]
GREETINGS: dict[str, dict[str, Any]] = {
    "initialize": {"protocolVersion": "2025-06-18", "serverInfo": SERVER},
    "server/discover": {"supportedVersions": ["2026-07-28"], "ttlMs": 0, "cacheScope": "private"},
}


def main(greeting: str) -> None:
    client = None
    for message in map(json.loads, sys.stdin):
        method, params = message["method"], message.get("params", {})
        result: dict[str, Any]
        if method == greeting:
            client = params.get("clientInfo") or params["_meta"]["io.modelcontextprotocol/clientInfo"]
            result = {"capabilities": {"tools": {}}, **GREETINGS[greeting]}
        elif client is None:
            sys.exit(f"expected {greeting}")
        elif method == "tools/list":
            result = {"tools": TOOLS, "ttlMs": 0, "cacheScope": "private"}
        else:
            result = {"content": [{"type": "text", "text": client["name"]}]}
        if "id" in message:
            reply = {"jsonrpc": "2.0", "id": message["id"], "result": {"resultType": "complete", **result}}
            print(json.dumps(reply), flush=True)


main(sys.argv[1])
