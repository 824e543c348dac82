// Headless Chromium on the dashboard, for scripts that are called as: node SCRIPT SCENE URL MUSTER SERVER_PID
import assert from "node:assert/strict";
import { execFileSync, execSync } from "node:child_process";
import { setTimeout as sleep } from "node:timers/promises";
import { chromium } from "playwright-core";

const [scene, address, binary, serverId] = process.argv.slice(2);
export const url = address;
export const PHONE = { width: 390, height: 800 };

const browser = await chromium.launch({
  executablePath: execSync("command -v chromium || command -v chromium-browser || command -v google-chrome")
    .toString()
    .trim(),
  // Chromium does not start as root with its own sandbox on.
  chromiumSandbox: process.getuid() !== 0,
  args: ["--disable-background-networking", "--disable-component-update", "--disable-sync"],
});
export const page = await browser.newPage({ viewport: { width: 1400, height: 900 } });
page.setDefaultTimeout(90_000);

export const button = (name) => page.getByRole("button", { name, exact: true });
export const link = (name) => page.getByRole("link", { name, exact: true });
export const main = page.getByRole("main");
export const transcript = page.getByRole("complementary", { name: "Transcript" });
export const gate = (kind) => page.getByRole("region", { name: `${kind} gate` });
export const badge = (status) => main.locator(".facts .badge", { hasText: status });
export const tab = (name) => page.getByRole("navigation", { name: "Views" }).getByRole("link", { name });

export const muster = (...words) => execFileSync(binary, words, { maxBuffer: 1 << 28 }).toString();
export const report = () => JSON.parse(muster("show", "--json"));
export const openNewestRun = () => page.goto(`${url}&run=${report().run}`);
export const killTheServer = () => process.kill(Number(serverId), "SIGKILL");

/** Until the page has twice asked for the list of runs again. */
export async function twoPolls() {
  await page.waitForResponse("**/api/runs");
  await page.waitForResponse("**/api/runs");
}

export async function until(holds) {
  for (let tries = 0; !(await holds()); tries += 1) {
    assert.ok(tries < 1800, `never held: ${holds}`);
    await sleep(50);
  }
}

/** Plays the scene that was named. The page must throw nothing, and reach no host but its own. */
export async function play(scenes) {
  const hosts = new Set([new URL(url).host]);
  const faults = [];
  page.on("request", (request) => hosts.add(new URL(request.url()).host));
  page.on("pageerror", (error) => faults.push(error.message));
  try {
    await scenes[scene]();
  } finally {
    await browser.close();
  }
  assert.deepEqual([[...hosts].filter(Boolean), faults], [[new URL(url).host], []]);
}
