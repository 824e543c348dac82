// Syntax colours for lines of code.

import highlighter from "highlight.js/lib/core";
import bash from "highlight.js/lib/languages/bash";
import c from "highlight.js/lib/languages/c";
import cpp from "highlight.js/lib/languages/cpp";
import csharp from "highlight.js/lib/languages/csharp";
import css from "highlight.js/lib/languages/css";
import go from "highlight.js/lib/languages/go";
import ini from "highlight.js/lib/languages/ini";
import java from "highlight.js/lib/languages/java";
import javascript from "highlight.js/lib/languages/javascript";
import json from "highlight.js/lib/languages/json";
import kotlin from "highlight.js/lib/languages/kotlin";
import makefile from "highlight.js/lib/languages/makefile";
import markdown from "highlight.js/lib/languages/markdown";
import php from "highlight.js/lib/languages/php";
import python from "highlight.js/lib/languages/python";
import ruby from "highlight.js/lib/languages/ruby";
import rust from "highlight.js/lib/languages/rust";
import sql from "highlight.js/lib/languages/sql";
import swift from "highlight.js/lib/languages/swift";
import typescript from "highlight.js/lib/languages/typescript";
import xml from "highlight.js/lib/languages/xml";
import yaml from "highlight.js/lib/languages/yaml";

const LANGUAGES = {
  bash,
  c,
  cpp,
  csharp,
  css,
  go,
  ini,
  java,
  javascript,
  json,
  kotlin,
  makefile,
  markdown,
  php,
  python,
  ruby,
  rust,
  sql,
  swift,
  typescript,
  xml,
  yaml,
};
/** Past this, colouring would hold the page up. */
const MOST_CHARACTERS = 100_000;

for (const [name, language] of Object.entries(LANGUAGES)) highlighter.registerLanguage(name, language);

/** Each line as escaped HTML. They are coloured together, since a comment or a string can span several. */
export function highlightLines(lines: string[], path: string): string[] | undefined {
  // The library knows each language's file extensions as its aliases.
  const language = path.split(/[./]/).at(-1) ?? "";
  const code = lines.join("\n");
  if (!highlighter.getLanguage(language) || code.length > MOST_CHARACTERS) return undefined;
  const open: string[] = [];
  return highlighter
    .highlight(code, { language, ignoreIllegals: true })
    .value.split("\n")
    .map((line) => {
      const carriedOver = open.join("");
      for (const [tag] of line.matchAll(/<\/?span[^>]*>/g)) {
        if (tag === "</span>") open.pop();
        else open.push(tag);
      }
      return carriedOver + line + "</span>".repeat(open.length);
    });
}
