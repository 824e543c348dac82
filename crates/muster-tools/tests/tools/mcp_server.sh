#!/bin/sh
# An MCP server with one tool, which answers once the file `awake` exists.
answer() {
    id=$(echo "$1" | sed 's/.*"id":\([0-9]*\).*/\1/')
    echo "{\"jsonrpc\":\"2.0\",\"id\":$id,\"result\":$2}"
}

while read -r line; do
    case $line in
    *'"server/discover"'*) echo "$line" | sed 's/.*\("id":[0-9]*\).*/{"jsonrpc":"2.0",\1,"error":{"code":-32601,"message":"unknown"}}/' ;;
    *'"initialize"'*)
        answer "$line" '{"protocolVersion":"2025-06-18","capabilities":{"tools":{}},"serverInfo":{"name":"slow","version":"1"}}'
        ;;
    *'"tools/list"'*) answer "$line" '{"tools":[{"name":"wait","inputSchema":{"type":"object"}}]}' ;;
    *'"tools/call"'*)
        touch started
        {
            until [ -e awake ]; do sleep 0.01; done
            answer "$line" '{"content":[{"type":"text","text":"woke"}]}'
        } &
        ;;
    *'"notifications/cancelled"'*) touch cancelled ;;
    esac
done
