// Starting runs, deciding their gates, and going on from them.
import assert from "node:assert/strict";
import { existsSync, readdirSync, writeFileSync } from "node:fs";
import {
  badge,
  button,
  gate,
  link,
  main,
  muster,
  openNewestRun,
  page,
  play,
  report,
  tab,
  transcript,
  twoPolls,
  until,
  url,
} from "./browser.js";

async function seesTheReplyAsText(part) {
  await part.getByText("<script>document.title='owned'</script>").first().waitFor();
  assert.equal(await part.locator("strong").first().textContent(), "Bold");
  assert.equal(await part.locator("script, img, a[href^=javascript]").count(), 0);
  assert.notEqual(await page.title(), "owned");
}

async function fromGoalToExport() {
  await page.goto(url.split("#")[0]);
  await page.getByRole("alert").getByText("with its token").waitFor();
  await page.goto(url);
  await page.getByText("No runs yet").waitFor();
  await page.getByLabel("Goal").fill("Build it");
  await page.getByLabel("Checks").fill("test -f seen\n\n");
  await button("Start").click();

  await gate("plan").getByText("rush").waitFor();
  await page.getByLabel("Message", { exact: true }).fill("Add a review");
  await page.getByText("Reject will have the plan written again.").waitFor();
  await button("Reject").click();
  await gate("plan").getByText("after build").waitFor();
  await button("Approve").click();

  await button("build, running").press("Enter");
  await transcript.locator("summary", { hasText: "bash" }).click();
  await transcript.getByText("(no result yet)").waitFor();
  writeFileSync("seen", "");
  await transcript.getByText("built 42").waitFor();
  await seesTheReplyAsText(transcript);

  await badge("done").waitFor();
  await button("answer, done").waitFor();
  await tab("Timeline").click();
  await page.getByRole("button", { name: "◆ review" }).waitFor();
  await tab("Result").click();
  await seesTheReplyAsText(page.getByRole("main"));
  await page.locator("main summary", { hasText: "check passed test -f seen" }).waitFor();

  writeFileSync("run.html", muster("show", "--html"));
  await page.goto(`file://${process.cwd()}/run.html`);
  await tab("Graph").click();
  await button("review, done").click();
  await seesTheReplyAsText(transcript);
}

async function doubleClick() {
  await openNewestRun();
  const approve = gate("tool").first().getByRole("button", { name: "Approve" });
  await gate("tool").nth(2).waitFor();
  await gate("tool").first().getByText(process.cwd()).waitFor();
  await approve.click({ trial: true });
  const box = await approve.boundingBox();

  for (const pause of [80, 170, 0]) {
    await page.mouse.click(box.x + 10, box.y + 10);
    await page.waitForTimeout(pause);
  }

  await until(() => report().status === "paused" && report().gates.length < 3 && readdirSync(".").some(isMade));
  await twoPolls();
  assert.equal(readdirSync(".").filter(isMade).length, 1);
  assert.equal(report().gates.length, 2);
}

const isMade = (name) => name.startsWith("made-");

async function fixedPlan() {
  await openNewestRun();
  await page.getByLabel("Message", { exact: true }).fill("Shorter, please");
  await page.getByText("No agent can rewrite these tasks").waitFor();
  await button("Approve").click({ trial: true });
  assert.ok(await button("Reject").isDisabled());

  await link("New run").click();
  await page.getByLabel("Goal").waitFor();
  await page.goBack();

  assert.equal(await page.getByLabel("Message", { exact: true }).inputValue(), "Shorter, please");
  assert.equal(report().status, "paused");
}

async function noKey() {
  await openNewestRun();
  await button("Approve").click();

  await gate("plan").waitFor({ state: "detached" });
  await twoPolls();

  assert.match(await main.getByRole("alert").textContent(), /decision is stored.*XAI_API_KEY/s);
}

async function tellAnswerFollowUpAndRerun() {
  await page.goto(url);
  await page.getByLabel("Show me the plan first").uncheck();
  await button("Start").click();
  await gate("question").getByText("Which beach?").waitFor();
  await button("count, pending").click();
  await page.getByLabel("Tell this task").fill("Calves too");
  await transcript.getByRole("button", { name: "Send" }).click();
  await transcript.getByRole("status").waitFor();
  await gate("question").getByLabel("Message").fill("The north one");
  await button("Answer").click();
  await gate("tool").getByRole("button", { name: "Always" }).click();
  await transcript.locator(".fold", { hasText: "from you" }).getByText("Calves too").waitFor();
  await badge("done").waitFor();
  const first = report();

  await button("Rerun from this task…").click();
  await transcript.getByText("1 task will be kept, and 1 will run").waitFor();
  await button("Start the rerun").click();
  await link(`after ${first.run}`).waitFor();
  await button("Approve").click();
  await badge("done").waitFor();
  const rerun = report();
  await tab("Result").click();
  await page.getByLabel("What next").fill("Now the seals");
  await button("Follow up").click();

  await link(`after ${rerun.run}`).waitFor();
  assert.match(first.tasks[0].output, /The north one/);
  assert.equal(rerun.tasks[0].reused, true);
}

async function streaming() {
  await page.goto(url);
  await page.getByLabel("Show me the plan first").uncheck();
  await button("Start").click();
  await button("write, running").click();

  await transcript.locator(".draft", { hasText: "more words" }).waitFor();

  const distanceToTheEnd = (box) => (box.scrollTop > 0 ? box.scrollHeight - box.scrollTop - box.clientHeight : 1000);
  await until(async () => (await transcript.evaluate(distanceToTheEnd)) < 40);
}

async function startsADelivery() {
  await page.goto(url);
  await page.getByLabel("Goal").fill("Mend the value");
  await page.getByLabel("Checks").fill("grep right value");
  await page.getByLabel("Deliver it").check();
  await button("Start").click();
  await gate("plan").getByRole("button", { name: "Approve" }).click();
  await gate("delivery").getByRole("button", { name: "Approve" }).click();
  await badge("done").waitFor();

  assert.equal(report().checks[0].command, "grep right value");
  assert.ok(existsSync("runs/mend-the-value/plan.md"));
}

await play({ fromGoalToExport, doubleClick, fixedPlan, noKey, tellAnswerFollowUpAndRerun, streaming, startsADelivery });
