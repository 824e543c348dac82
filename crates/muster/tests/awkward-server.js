// An MCP server with one tool to a page, names that providers refuse, and no wish to end.
import { appendFileSync } from "node:fs";
import { Server } from "@modelcontextprotocol/sdk/server/index.js";
import { StdioServerTransport } from "@modelcontextprotocol/sdk/server/stdio.js";
import { CallToolRequestSchema, ListToolsRequestSchema } from "@modelcontextprotocol/sdk/types.js";

const names = ["a.b", "a_b", "die", "long".repeat(20), "查找"];
const server = new Server({ name: "awkward", version: "1" }, { capabilities: { tools: {} } });

server.setRequestHandler(ListToolsRequestSchema, ({ params }) => {
  const page = Number(params?.cursor ?? 0);
  const nextCursor = page + 1 < names.length ? String(page + 1) : undefined;
  return { tools: [{ name: names[page], inputSchema: { type: "object" } }], nextCursor };
});
server.setRequestHandler(CallToolRequestSchema, ({ params }) => {
  if (params.name === "die") {
    console.error("out of luck");
    process.exit(1);
  }
  return { content: [{ type: "text", text: params.name }] };
});

appendFileSync("started", `${process.pid}\n`);
setInterval(() => {}, 1000);
await server.connect(new StdioServerTransport());
