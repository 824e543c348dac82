#!/usr/bin/env python3
"""Checks that the released API of `muster` and `muster-testkit` still stands.

It lists the API from rustdoc's JSON, one promise to a line, under the names that a user writes. A released line must
stay, and a released trait may gain nothing that an implementation has to supply. Other additions pass.
"""

import argparse
import json
import os
import subprocess
import sys
import tempfile
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any

Json = Any
# Where an item is defined, private modules included.
Origin = tuple[str, ...]

ROOT = Path(__file__).resolve().parent.parent
LISTING = ROOT / "crates/muster/tests/released-api.txt"
STABLE_CRATES = ["muster", "muster_testkit"]
STANDARD_CRATES = {"alloc", "core", "std"}
# The compiler's own, which no user can name.
UNSTABLE_TRAITS = {"Freeze", "StructuralPartialEq", "UnsafeUnpin"}


def document() -> dict[str, Json]:
    """Rustdoc's JSON for each library of the workspace, by the crate's name."""
    with tempfile.TemporaryDirectory() as folder:
        # JSON is an unstable output. Only rustdoc gets the variable, since cargo would build everything again for it.
        wrapper = Path(folder, "rustdoc")
        wrapper.write_text('#!/bin/sh\nRUSTC_BOOTSTRAP=1 exec rustdoc -Z unstable-options --output-format json "$@"\n')
        wrapper.chmod(0o700)
        command = ["cargo", "doc", "--quiet", "--locked", "--no-deps", "--lib"]
        subprocess.run(command, cwd=ROOT, env={**os.environ, "RUSTDOC": str(wrapper)}, check=True)
    metadata = json.loads(subprocess.check_output(["cargo", "metadata", "--no-deps", "--format-version=1"], cwd=ROOT))
    crates = {}
    for package in metadata["packages"]:
        name = package["name"].replace("-", "_")
        file = Path(metadata["target_directory"], "doc", f"{name}.json")
        if file.exists():
            crates[name] = json.loads(file.read_text())
    return crates


def variant_of(value: Json) -> tuple[str, Json]:
    """The name and the content of an enum's value, as serde writes it."""
    if isinstance(value, str):
        return value, None
    [(name, content)] = value.items()
    return name, content


def enclosed(opening: str, parts: Iterable[str], closing: str) -> str:
    text = ", ".join(parts)
    return f"{opening}{text}{closing}" if text else ""


class Exports:
    """The items that a user can reach, and their public names."""

    def __init__(self, crates: dict[str, Json], released_names: set[str]) -> None:
        self.crates = crates
        self.defined = {
            tuple(summary["path"]): (crate, crate["index"][number])
            for crate in crates.values()
            for number, summary in crate["paths"].items()
            if summary["crate_id"] == 0 and number in crate["index"]
        }
        self.origins: dict[str, Origin] = {}
        for name in STABLE_CRATES:
            self.add_members(name, (name,))
        self.names: dict[Origin, str] = {}
        # An item that gains a second name keeps its first in signatures.
        for name in sorted(self.origins, key=lambda name: (name not in released_names, name)):
            self.names.setdefault(self.origins[name], name)

    def add_members(self, prefix: str, module: Origin) -> None:
        crate, item = self.defined[module]
        for number in item["inner"]["module"]["items"]:
            member = crate["index"][str(number)]
            use = member["inner"].get("use")
            origin = tuple(crate["paths"][str(use["id"] if use else number)]["path"])
            if use and use["is_glob"]:
                self.add_members(prefix, origin)
                continue
            name = f"{prefix}::{use['name'] if use else member['name']}"
            self.origins[name] = origin
            if origin in self.defined and "module" in self.defined[origin][1]["inner"]:
                self.add_members(name, origin)


class Syntax:
    """Writes the types and signatures of one crate as text."""

    def __init__(self, exports: Exports, crate: Json, self_type: str) -> None:
        self.exports = exports
        self.crate = crate
        self.self_type = self_type

    def path(self, path: Json) -> str:
        origin = tuple(self.crate["paths"][str(path["id"])]["path"])
        if origin in self.exports.names:
            name = self.exports.names[origin]
        elif origin[0] in self.exports.crates:
            name = "<unexported>"
        elif origin[0] in STANDARD_CRATES:
            name = origin[-1]
        else:
            name = f"{origin[0]}::{origin[-1]}"
        return name + self.arguments(path["args"])

    def arguments(self, arguments: Json) -> str:
        if arguments is None:
            return ""
        kind, inner = variant_of(arguments)
        if kind == "parenthesized":
            return self.call(inner["inputs"], inner["output"])
        parts = [self.term(argument) for argument in inner["args"]]
        for constraint in inner["constraints"]:
            kind, binding = variant_of(constraint["binding"])
            value = f" = {self.term(binding)}" if kind == "equality" else f": {self.bounds(binding)}"
            parts.append(constraint["name"] + value)
        return enclosed("<", parts, ">")

    def term(self, term: Json) -> str:
        kind, inner = variant_of(term)
        if kind == "type":
            return self.type(inner)
        return str(inner if kind == "lifetime" else inner["expr"])

    def call(self, inputs: list[Json], output: Json) -> str:
        result = f" -> {self.type(output)}" if output else ""
        return f"({', '.join(map(self.type, inputs))}){result}"

    def bound(self, bound: Json) -> str:
        kind, inner = variant_of(bound)
        if kind == "trait_bound":
            return ("?" if inner["modifier"] == "maybe" else "") + self.path(inner["trait"])
        return str(inner) if kind == "outlives" else f"use<{', '.join(variant_of(each)[1] for each in inner)}>"

    def bounds(self, bounds: list[Json]) -> str:
        return " + ".join(sorted(map(self.bound, bounds)))

    def type(self, written: Json) -> str:
        kind, inner = variant_of(written)
        match kind:
            case "resolved_path":
                return self.path(inner)
            case "generic" | "primitive":
                return self.self_type if inner == "Self" else str(inner)
            case "borrowed_ref":
                lifetime = f"{inner['lifetime']} " if inner["lifetime"] else ""
                return f"&{lifetime}{'mut ' if inner['is_mutable'] else ''}{self.type(inner['type'])}"
            case "tuple":
                return f"({', '.join(map(self.type, inner))})"
            case "slice":
                return f"[{self.type(inner)}]"
            case "array":
                return f"[{self.type(inner['type'])}; {inner['len']}]"
            case "impl_trait":
                return f"impl {self.bounds(inner)}"
            case "dyn_trait":
                traits = sorted(self.path(each["trait"]) for each in inner["traits"])
                lifetime = f" + {inner['lifetime']}" if inner["lifetime"] else ""
                return f"dyn {' + '.join(traits)}{lifetime}"
            case "qualified_path":
                return f"{self.type(inner['self_type'])}::{inner['name']}"
            case "function_pointer":
                return "fn" + self.call([each for _, each in inner["sig"]["inputs"]], inner["sig"]["output"])
        raise ValueError(f"a kind of type that this script does not know: {kind}")

    def generics(self, generics: Json) -> str:
        """The parameters, with all bounds in one order wherever they were written."""
        names = []
        bounds = []
        for parameter in generics["params"]:
            kind, inner = variant_of(parameter["kind"])
            if kind == "type" and inner["is_synthetic"]:
                continue
            names.append(parameter["name"])
            if kind == "type":
                bounds += [f"{parameter['name']}: {self.bound(bound)}" for bound in inner["bounds"]]
            elif kind == "lifetime":
                bounds += [f"{parameter['name']}: {outlived}" for outlived in inner["outlives"]]
        for predicate in generics["where_predicates"]:
            kind, inner = variant_of(predicate)
            if kind == "bound_predicate":
                subject = self.type(inner["type"])
                # Derives add bounds on the type itself, which ask nothing of a user.
                if subject == "Self" or subject != self.self_type:
                    bounds += [f"{subject}: {self.bound(bound)}" for bound in inner["bounds"]]
            else:
                bounds += [f"{inner['lifetime']}: {outlived}" for outlived in inner["outlives"]]
        return enclosed("<", [*names, *sorted(bounds)], ">")


class Promises:
    """The lines for one exported item. Each starts with the item's name."""

    def __init__(self, exports: Exports, name: str) -> None:
        self.crate, self.item = exports.defined[exports.origins[name]]
        self.name = name
        is_trait = "trait" in self.item["inner"]
        self.syntax = Syntax(exports, self.crate, "Self" if is_trait else exports.names[exports.origins[name]])

    def __iter__(self) -> Iterator[str]:
        return self.of_item(self.name, self.item)

    def items(self, numbers: list[int | None]) -> list[Json]:
        """A private field of a tuple has no number."""
        return [self.crate["index"][str(number)] for number in numbers if number is not None]

    def of_item(self, name: str, item: Json) -> Iterator[str]:
        kind, inner = variant_of(item["inner"])
        match kind:
            case "function":
                yield from self.of_function(name, inner)
            case "struct":
                yield f"{name} struct{self.syntax.generics(inner['generics'])}"
                yield from self.of_fields(name, item, inner["kind"])
                yield from self.of_impls(name, inner["impls"])
            case "enum":
                yield from self.of_enum(name, item, inner)
                yield from self.of_impls(name, inner["impls"])
            case "trait":
                yield from self.of_trait(name, inner)
            case "type_alias":
                yield f"{name} type{self.syntax.generics(inner['generics'])} = {self.syntax.type(inner['type'])}"
            case "constant" | "assoc_const" | "static":
                yield f"{name} {kind}: {self.syntax.type(inner['type'])}"
            case "assoc_type":
                yield f"{name} type: {self.syntax.bounds(inner['bounds'])}"
            case _:
                yield f"{name} {kind}"

    def of_function(self, name: str, function: Json) -> Iterator[str]:
        header = function["header"]
        inputs = function["sig"]["inputs"]
        words = [word for word in ["async", "unsafe"] if header[f"is_{word}"]]
        words.append("method" if inputs and inputs[0][0] == "self" else "fn")
        call = self.syntax.call([each for _, each in inputs], function["sig"]["output"])
        yield f"{name} {' '.join(words)}{self.syntax.generics(function['generics'])}{call}"
        if header["is_const"]:
            yield f"{name} is const"

    def of_fields(self, name: str, item: Json, shape: Json) -> Iterator[str]:
        kind, inner = variant_of(shape)
        if kind == "tuple":
            fields = self.items(inner)
            has_private_fields = None in inner
        else:
            fields = self.items(inner["fields"]) if inner else []
            has_private_fields = bool(inner and inner["has_stripped_fields"])
        for field in fields:
            yield f"{name}.{field['name']} field: {self.syntax.type(field['inner']['struct_field'])}"
        if not has_private_fields and "non_exhaustive" not in item["attrs"]:
            yield f"{name} has exactly the fields ({', '.join(sorted(field['name'] for field in fields))})"

    def of_enum(self, name: str, item: Json, enum: Json) -> Iterator[str]:
        yield f"{name} enum{self.syntax.generics(enum['generics'])}"
        variants = self.items(enum["variants"])
        for variant in variants:
            shape = variant["inner"]["variant"]["kind"]
            yield f"{name}::{variant['name']} {variant_of(shape)[0]} variant"
            yield from self.of_fields(f"{name}::{variant['name']}", variant, shape)
        if not enum["has_stripped_variants"] and "non_exhaustive" not in item["attrs"]:
            yield f"{name} has exactly the variants ({', '.join(sorted(variant['name'] for variant in variants))})"

    def of_trait(self, name: str, trait: Json) -> Iterator[str]:
        yield f"{name} {'unsafe ' if trait['is_unsafe'] else ''}trait{self.syntax.generics(trait['generics'])}"
        yield f"{name} extends ({self.syntax.bounds(trait['bounds'])})"
        if trait["is_dyn_compatible"]:
            yield f"{name} is dyn compatible"
        for member in self.items(trait["items"]):
            yield from self.of_item(f"{name}::{member['name']}", member)
            kind, inner = variant_of(member["inner"])
            default = {"function": "has_body", "assoc_const": "value", "assoc_type": "type"}[kind]
            if not inner[default]:
                yield f"{name} requires {member['name']}"

    def of_impls(self, name: str, numbers: list[int | None]) -> Iterator[str]:
        for item in self.items(numbers):
            impl = item["inner"]["impl"]
            members = self.items(impl["items"])
            if impl["trait"] is None:
                for member in members:
                    yield from self.of_item(f"{name}::{member['name']}", member)
                continue
            if impl["blanket_impl"] or impl["is_negative"]:
                continue
            trait = self.syntax.path(impl["trait"])
            target = self.syntax.type(impl["for"])
            line = f"{name} impl{self.syntax.generics(impl['generics'])} {trait}"
            if target != self.syntax.self_type:
                line += f" for {target}"
            for member in members:
                if "assoc_type" in member["inner"]:
                    line += f", {member['name']} = {self.syntax.type(member['inner']['assoc_type']['type'])}"
            if trait not in UNSTABLE_TRAITS and "<unexported>" not in line:
                yield line


def current_api(released: set[str]) -> set[str]:
    exports = Exports(document(), {line.split()[0] for line in released})
    lines: set[str] = set()
    for name, origin in exports.origins.items():
        if origin in exports.defined:
            lines.update(Promises(exports, name))
        else:
            lines.add(f"{name} is {origin[0]}::{origin[-1]}")
    return lines


def breaks(released: set[str], current: set[str]) -> Iterator[str]:
    def is_requirement(line: str) -> bool:
        return line.split()[1] == "requires"

    released_names = {line.split()[0] for line in released}
    added = sorted(current - released)
    for line in sorted(released - current):
        if is_requirement(line):
            continue
        yield f"gone: {line}"
        yield from (f" now: {new}" for new in added if new.split()[0] == line.split()[0])
    for line in added:
        if is_requirement(line) and line.split()[0] in released_names:
            yield f" new: {line}"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--record", action="store_true", help="at a release: make today's API the one to keep")
    arguments = parser.parse_args()
    released = set(LISTING.read_text().splitlines())
    current = current_api(released)
    if found := list(breaks(released, current)):
        sys.exit("\n".join(["This breaks programs that were written against the release:", *found]))
    if arguments.record:
        LISTING.write_text("".join(f"{line}\n" for line in sorted(current)))
    print(f"All {len(released)} lines of the released API stand, and {len(current - released)} are new.")


if __name__ == "__main__":
    main()
