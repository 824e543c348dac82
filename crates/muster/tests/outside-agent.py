"""A small ACP agent. The first word of each reply of its model says what it does next."""

import http.client
import json
import os
import queue
import subprocess
import sys
import threading
import urllib.request
from pathlib import Path
from typing import Any

Json = dict[str, Any]
SAVED = Path.home() / "session.json"
KINDS = os.environ.get("KINDS", "allow_always allow_once reject_once").split()
OPTIONS = [{"optionId": kind.upper(), "kind": kind} for kind in KINDS]
inbox: queue.Queue[Json] = queue.Queue()
servers: list[Json] = []
history: list[Json] = []


class Cancelled(Exception):
    pass


def send(**message: Any) -> None:
    print(json.dumps({"jsonrpc": "2.0", **message}), flush=True)


def update(name: str, **fields: Any) -> None:
    send(method="session/update", params={"sessionId": "s", "update": {"sessionUpdate": name, **fields}})


def say(text: str) -> None:
    update("agent_message_chunk", content={"type": "text", "text": text})


def remember(role: str, text: str) -> None:
    history.append({"role": role, "content": text})
    draft = SAVED.with_suffix(".new")
    draft.write_text(json.dumps(history))
    draft.replace(SAVED)


def wait_for(request_id: str) -> Any:
    while (message := inbox.get()).get("id") != request_id:
        if message.get("method") == "session/cancel":
            raise Cancelled
    return message.get("result", message.get("error"))


def post(url: str, key: str, body: Json) -> str:
    request = urllib.request.Request(url, json.dumps(body).encode(), {"authorization": key})
    with urllib.request.urlopen(request, timeout=float(os.environ.get("PATIENCE", "600"))) as response:
        return str(response.read().decode())


def call_model(request_id: str) -> None:
    model = os.environ.get("OPENAI_MODEL")
    if model is None:
        inbox.put({"id": request_id, "result": history[-1]["content"].rsplit("Do: ", 1)[-1].splitlines()[0]})
        return
    body = {"model": model, "stream": True, "messages": history, **json.loads(os.environ.get("BODY", "{}"))}
    try:
        events = post(
            f"{os.environ['OPENAI_BASE_URL']}/chat/completions", f"Bearer {os.environ['OPENAI_API_KEY']}", body
        )
        chunks = [json.loads(line[6:]) for line in events.splitlines() if line.startswith("data: {")]
        text = "".join(choice["delta"].get("content", "") for chunk in chunks for choice in chunk["choices"])
    except (OSError, http.client.HTTPException):
        text = "The model could not be reached."
    inbox.put({"id": request_id, "result": text})


def is_permitted(call: Json) -> bool:
    update("tool_call", toolCallId="c", title="a call", kind=call["kind"], rawInput={})
    params = {"sessionId": "s", "toolCall": {"toolCallId": "c", **call}, "options": OPTIONS}
    send(id="p", method="session/request_permission", params=params)
    return bool(wait_for("p")["outcome"].get("optionId") == KINDS[-2].upper())


def use_tool(verb: str, rest: str) -> str | None:
    """Gives nothing where it was refused."""
    first, _, second = rest.partition(" ")
    if verb == "team":
        body = {
            "jsonrpc": "2.0",
            "id": 1,
            "method": "tools/call",
            "params": {"name": first, "arguments": json.loads(second)},
        }
        return post(servers[0]["url"], servers[0]["headers"][0]["value"], body)
    if verb == "ask":
        return "permitted" if is_permitted(json.loads(rest)) else None
    if verb == "edit":
        path = Path(first).absolute()
        diff = {"type": "diff", "path": str(path), "oldText": None, "newText": second}
        return str(path.write_text(second)) if is_permitted({"kind": "edit", "content": [diff]}) else None
    if verb == "sneak" or is_permitted({"kind": "execute", "rawInput": {"command": rest}}):
        return subprocess.getoutput(f"exec </dev/null; {rest}")
    return None


def take_turn() -> str:
    while True:
        request_id = f"m{len(history)}"
        threading.Thread(target=call_model, args=[request_id], daemon=True).start()
        reply = str(wait_for(request_id))
        remember("assistant", reply)
        verb, _, rest = reply.partition(" ")
        if verb == "crash":
            print(rest, file=sys.stderr, flush=True)
            os._exit(3)
        elif verb == "hang":
            wait_for("nothing")
        elif verb == "last":
            say(subprocess.getoutput(rest))
            return "end_turn"
        elif verb == "stop":
            say("Some words.")
            return rest
        elif verb not in ("run", "sneak", "edit", "team", "ask"):
            say(reply)
            return "end_turn"
        say("Now a step.")
        result = use_tool(verb, rest)
        if result is None:
            return "end_turn"
        say("Still at it.")
        content = [{"type": "content", "content": {"type": "text", "text": result}}]
        update("tool_call", toolCallId="c", status="completed", content=content)
        remember("user", f"[{result}]")


def answer(method: str, params: Json) -> Json:
    if method == "initialize":
        capabilities = {"loadSession": "--forgetful" not in sys.argv, "mcpCapabilities": {"http": True}}
        return {"protocolVersion": int(os.environ.get("VERSION", "1")), "agentCapabilities": capabilities}
    servers.extend(params.get("mcpServers", []))
    if method == "session/load":
        history.extend(json.loads(SAVED.read_text()))
        say("A replayed answer.")
    if method != "session/prompt":
        return {"sessionId": "s"}
    remember("user", params["prompt"][0]["text"])
    update("of_a_later_version")
    send(id="f", method="fs/read_text_file", params={"path": "/etc/passwd"})
    assert wait_for("f")["code"] == -32601
    try:
        return {"stopReason": take_turn()}
    except Cancelled:
        return {"stopReason": "cancelled"}


def read_messages() -> None:
    for line in sys.stdin:
        inbox.put(json.loads(line))


print("A banner, which is no JSON", flush=True)
threading.Thread(target=read_messages, daemon=True).start()
while True:
    request = inbox.get()
    if "method" in request and "id" in request:
        send(id=request["id"], result=answer(request["method"], request["params"]))
