"""A Chat Completions server on loopback that plays a team which writes hello.txt. It prints its address."""

import json
from http.server import BaseHTTPRequestHandler
from socketserver import ThreadingTCPServer
from typing import Any

Json = dict[str, Any]

PLAN = {"tasks": [{"id": "hello", "description": "Create hello.txt", "agent": "developer", "depends_on": []}]}
COMMAND = "echo Hello >hello.txt"


def reply_to(request: Json) -> Json:
    """An agent that has a shell runs one command. The coordinator gives a plan, and then an answer."""
    tools = {tool["function"]["name"] for tool in request.get("tools", [])}
    roles = {message["role"] for message in request["messages"]}
    if "bash" in tools and "tool" not in roles:
        function = {"name": "bash", "arguments": json.dumps({"command": COMMAND})}
        return {"tool_calls": [{"index": 0, "id": "call-1", "type": "function", "function": function}]}
    if "bash" not in tools and "Plan the goal" in json.dumps(request["messages"][-1]):
        return {"content": json.dumps(PLAN)}
    return {"content": "Created hello.txt."}


class Handler(BaseHTTPRequestHandler):
    def do_POST(self) -> None:
        reply = reply_to(json.loads(self.rfile.read(int(self.headers["Content-Length"]))))
        finish_reason = "tool_calls" if "tool_calls" in reply else "stop"
        chunk = {
            "choices": [{"index": 0, "delta": {"role": "assistant", **reply}, "finish_reason": finish_reason}],
            "usage": {"prompt_tokens": 100, "completion_tokens": 10},
        }
        self.send_response(200)
        self.send_header("Content-Type", "text/event-stream")
        self.end_headers()
        self.wfile.write(f"data: {json.dumps(chunk)}\n\ndata: [DONE]\n\n".encode())

    def log_request(self, code: object = "-", size: object = "-") -> None:
        """Logs nothing, so that only muster's output is seen."""


if __name__ == "__main__":
    # HTTPServer would look up the host's name, which can take half a minute on macOS.
    with ThreadingTCPServer(("127.0.0.1", 0), Handler) as server:
        print(f"http://127.0.0.1:{server.server_address[1]}/v1", flush=True)
        server.serve_forever()
