// Bundles the page into dist/, which is committed so that building muster needs no Node.
import { readdirSync, readFileSync, writeFileSync } from "node:fs";
import { build } from "esbuild";

const page = import.meta.dirname;
const { outputFiles, metafile } = await build({
  entryPoints: [
    { in: `${page}/main.tsx`, out: "page" },
    { in: `${page}/page.css`, out: "page" },
  ],
  outdir: `${page}/../dist`,
  bundle: true,
  minify: true,
  legalComments: "none",
  metafile: true,
  write: false,
});

const packages = new Set(
  Object.keys(metafile.inputs).flatMap((file) => /^.*node_modules\/(@[^/]+\/)?[^/]+/.exec(file)?.[0] ?? []),
);
const licences = [...packages].sort().map((folder) => {
  const file = readdirSync(folder).find((name) => /^licen[cs]e/i.test(name));
  return `${folder.split("node_modules/").pop()}\n\n${readFileSync(`${folder}/${file}`, "utf8").replaceAll("\r", "").trim()}`;
});

for (const { path, text } of outputFiles) {
  // The script is inlined, where `<!--` would change how its end is found.
  const script = `${text.replaceAll("<!--", "\\x3C!--")}/*\n${licences.join("\n\n")}\n*/\n`;
  writeFileSync(path, path.endsWith(".js") ? script : text);
}
