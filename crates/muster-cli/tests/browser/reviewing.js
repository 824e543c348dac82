// Reading what a run wrote and changed.
import assert from "node:assert/strict";
import { rmSync, writeFileSync } from "node:fs";
import { gate, link, main, muster, openNewestRun, page, PHONE, play, tab } from "./browser.js";

const PRINTED = "pkg/__init__.py a*b*c\n--- old\n+++ new\n- gone";

async function assertShows(part, text) {
  const shown = await part.innerText();
  assert.ok(shown.includes(text), shown);
}

async function textAsPrinted() {
  await openNewestRun();
  const output = main.locator("details", { hasText: "check failed" }).locator("pre").last();
  await assertShows(output, `red ${PRINTED}`);
  assert.ok(
    await output.evaluate((box) => box.scrollTop > 0 && box.scrollHeight - box.scrollTop - box.clientHeight < 2),
  );
  await assertShows(main.locator("details pre").first(), "the-end-of-the-command");
  await assertShows(main.locator(".prose"), "pkg/__init__.py and a*b*c");

  await page.setViewportSize(PHONE);
  const cell = main.getByRole("cell").first();
  const linesIn = (element) => {
    const range = new Range();
    range.selectNodeContents(element);
    return range.getClientRects().length;
  };
  assert.equal(await cell.evaluate(linesIn), 1);

  for (const [name, hasText] of Object.entries({ Messages: "everyone", Blackboard: "dev/k" })) {
    await tab(name).click();
    await main.locator("article", { hasText }).first().waitFor();
    await assertShows(main, PRINTED);
  }
}

async function deliveryWithoutItsFolder() {
  await openNewestRun();
  await assertShows(gate("escalation"), PRINTED);
  await tab("Delivery").click();
  await assertShows(main.locator("details", { hasText: "Verification report" }), PRINTED);
  muster("cancel");

  for (const folder of ["runs", ".git"]) {
    rmSync(folder, { recursive: true });
    await page.reload();
    for (const name of ["Changes", "Delivery"]) {
      await tab(name).click();
      await main.locator(".diff .added", { hasText: "right" }).waitFor();
    }
    await main.getByText("has no plan or reports").waitFor();
  }
}

async function seesTheChanges() {
  await tab("Changes").click();
  await main.locator(".diff .removed", { hasText: "-- comment" }).locator(".hljs-comment").waitFor();
  await main.locator(".diff .added", { hasText: "'‹U+202E›<b>admin'" }).waitFor();
  await main.locator("summary", { hasText: "check passed test -f query.sql" }).waitFor();

  await page.getByLabel("Changes of").selectOption("again");
  await main.locator(".file", { hasText: "query.sql" }).waitFor({ state: "detached" });
  await main.locator(".file", { hasText: "second" }).waitFor();
  await main.locator("summary", { hasText: "check passed test -f second" }).waitFor();

  await tab("Queue").click();
  await main.locator("li", { hasText: "first was refused" }).getByRole("link").click();
  await main.getByText("has not landed").waitFor();
  await main.locator(".file", { hasText: "wrong" }).waitFor();
  await tab("Tasks").click();
  await link("replaced 1").waitFor();
  await link("added 1").waitFor();
}

async function changesOfAReplannedRun() {
  await openNewestRun();
  await seesTheChanges();

  writeFileSync("../run.html", muster("show", "--html"));
  await page.goto(`file://${process.cwd()}/../run.html`);
  await seesTheChanges();
}

async function unusualChanges() {
  await openNewestRun();
  await link("5 files changed").click();

  await main.getByText("5 files", { exact: true }).waitFor();
  await main.locator("summary", { hasText: "image +0 −0 new, binary" }).waitFor();
  await main.locator("summary", { hasText: "new +1 −0 renamed from old" }).waitFor();
  await main.locator(".diff .removed", { hasText: "same‹CR›" }).waitFor();
}

await play({ unusualChanges, textAsPrinted, deliveryWithoutItsFolder, changesOfAReplannedRun });
