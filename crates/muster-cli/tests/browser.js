// Uses the dashboard as a person would, in headless Chromium. Usage: node browser.js URL MUSTER
import assert from "node:assert/strict";
import { execFileSync, execSync } from "node:child_process";
import { writeFileSync } from "node:fs";
import { chromium } from "playwright-core";

const [url, muster] = process.argv.slice(2);
const browser = await chromium.launch({
  executablePath: execSync("command -v chromium || command -v chromium-browser || command -v google-chrome")
    .toString()
    .trim(),
  // Chromium does not start as root with its own sandbox on.
  chromiumSandbox: process.getuid() !== 0,
  args: ["--disable-background-networking", "--disable-component-update", "--disable-sync"],
});
const page = await browser.newPage({ viewport: { width: 1400, height: 900 } });
const [hosts, faults] = [new Set(), []];
page.on("request", (request) => hosts.add(new URL(request.url()).host));
page.on("pageerror", (error) => faults.push(error.message));
const button = (name) => page.getByRole("button", { name, exact: true });
const transcript = page.getByRole("complementary", { name: "Transcript" });

async function seesTheReplyAsText(part) {
  await part.getByText("<script>document.title='owned'</script>").first().waitFor();
  assert.equal(await part.locator("strong").first().textContent(), "Bold");
  assert.equal(await part.locator("script, img, a[href^=javascript]").count(), 0);
  assert.notEqual(await page.title(), "owned");
}

await page.goto(url.split("#")[0]);
await page.getByRole("alert").getByText("with its token").waitFor();
await page.goto(url);
await page.getByText("No runs yet").waitFor();
await page.getByLabel("Goal").fill("Build it");
await page.getByLabel("Checks").fill("test -f seen\n\n");
await button("Start").click();

await page.getByRole("region", { name: "plan gate" }).getByText("rush").waitFor();
await page.getByLabel("Message", { exact: true }).fill("Add a review");
await page.getByText("Reject will have the plan written again.").waitFor();
await button("Reject").click();
await page.getByRole("region", { name: "plan gate" }).getByText("after build").waitFor();
await button("Approve").click();

await button("build, running").press("Enter");
await transcript.locator("summary", { hasText: "bash" }).click();
await transcript.getByText("(no result yet)").waitFor();
writeFileSync("seen", "");
await transcript.getByText("built 42").waitFor();
await seesTheReplyAsText(transcript);

await page.locator("main .badge", { hasText: "done" }).waitFor();
await button("answer, done").waitFor();
await page.getByRole("link", { name: "Timeline" }).click();
await page.getByRole("button", { name: "◆ review" }).waitFor();
await page.getByRole("link", { name: "Result" }).click();
await seesTheReplyAsText(page.getByRole("main"));
await page.locator("main summary", { hasText: "check passed test -f seen" }).waitFor();

writeFileSync("run.html", execFileSync(muster, ["show", "--html"]));
await page.goto(`file://${process.cwd()}/run.html`);
await button("review, done").click();
await seesTheReplyAsText(transcript);

await browser.close();
assert.deepEqual([[...hosts].filter(Boolean), faults], [[new URL(url).host], []]);
