// Drives `muster mcp` with the official client. Usage: node mcp-client.js MUSTER ANOTHER_FOLDERS_RUN
import assert from "node:assert/strict";
import { Client } from "@modelcontextprotocol/sdk/client/index.js";
import { StdioClientTransport } from "@modelcontextprotocol/sdk/client/stdio.js";

const client = new Client({ name: "test", version: "1" });
await client.connect(
  new StdioClientTransport({ command: process.argv[2], args: ["mcp", "--check", "true"], env: process.env }),
);
const raw = (name, input) => client.callTool({ name, arguments: input });
const call = async (name, input = {}) => JSON.parse((await raw(name, input)).content[0].text);
const settled = ({ run }) => call("run_status", { run, wait_seconds: 50 });

const { tools } = await client.listTools();
assert.deepEqual(tools.map((tool) => tool.name).sort(), [
  "list_runs",
  "resume_run",
  "run_events",
  "run_status",
  "start_debate",
  "start_delivery",
  "start_run",
]);

const slow = await call("start_run", { goal: "Take for ever" });
assert.equal((await call("run_status", { run: slow.run })).status, "running");

const checked = await settled(await call("start_run", { goal: "Check it", checks: ["false"], protect: ["tests/**"] }));
assert.deepEqual([checked.status, checked.checks.map((check) => check.command)], ["failed", ["true", "false"]]);
assert.equal((await raw("start_run", { goal: "Lift it", protect: ["!tests/**"] })).isError, true);

const outsideGit = await raw("start_run", { goal: "Branch it", worktrees: true });
assert.match(outsideGit.content[0].text, /need a git repository/);

const debate = await settled(await call("start_debate", { topic: "Tabs", rounds: 1 }));
assert.deepEqual([debate.status, debate.output], ["done", "said"]);
assert.equal((await call("run_events", { run: debate.run, after: 2 }))[0].seq, 3);

const delivery = await settled(await call("start_delivery", { task: "Make it" }));
assert.deepEqual([delivery.status, delivery.gates[0].kind], ["paused", "escalation"]);
assert.equal((await raw("resume_run", { run: delivery.run })).isError, true);
assert.equal((await raw("run_status", { run: process.argv[3] })).isError, true);
assert.equal((await call("list_runs")).length, 4);

await client.close();
console.log(slow.run);
