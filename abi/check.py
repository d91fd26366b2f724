#!/usr/bin/env python3
"""Compares libferry's ABI with abi/baseline.xml, by libabigail.

A release build has no debug information, and no function's type mentions most of the enums. So
this compiles a probe, with a variable for each exported function and for each struct, enum,
typedef and constant of the C headers, and libabigail reads that.
"""

import argparse
import os
import re
import subprocess
import sys
import tempfile
from pathlib import Path

ROOT = Path(__file__).resolve().parents[1]
BASELINE = ROOT / "abi/baseline.xml"
INLINE_HEADERS = {"mpi.h"}  # compiled into the program, so not part of the ABI

# The baseline must be the same wherever it is made.
ABIDW = (
    "abidw",
    "--no-architecture",
    "--no-comp-dir-path",
    "--no-corpus-path",
    "--no-elf-needed",
    "--no-parameter-names",
    "--no-show-locs",
    "--short-locs",
    "--type-id-style",
    "hash",
)


def run(*command: str | Path, cwd: Path | None = None) -> str:
    return subprocess.run(command, cwd=cwd, stdout=subprocess.PIPE, text=True, check=True).stdout


def exported_symbols(library: Path) -> dict[str, str]:
    """{name: version}"""
    rows = (line.split() for line in run("nm", "-D", "--defined-only", library).splitlines())
    names = (name.partition("@@") for _, kind, name in rows if kind != "A")
    return {name: version for name, _, version in names}


def soname(library: Path) -> str:
    match = re.search(r"SONAME\s+(\S+)", run("objdump", "-p", library))
    return match[1] if match else ""


def probe_source(library: Path, include: Path) -> str:
    headers = [h for h in sorted(include.glob("ferry/*.h")) if h.name not in INLINE_HEADERS]
    text = re.sub(r"/\*.*?\*/", "", "".join(h.read_text() for h in headers), flags=re.DOTALL)
    symbols = exported_symbols(library)
    declared = set(re.findall(r"^FERRY_API [^(]*?(\w+)\(", text, re.MULTILINE))
    if strays := sorted(declared ^ symbols.keys()):
        sys.exit(f"declared but not exported, or the reverse: {', '.join(strays)}")

    lines = [f"#include <ferry/{header.name}>" for header in headers]
    for name, version in sorted(symbols.items()):
        lines.append(f"__typeof__({name})* {name}_in_{version.replace('.', '_')};")
    for kind, name in re.findall(r"\b(struct|enum) (ferry_\w+) \{", text):
        lines.append(f"{kind} {name} {kind}_{name};")
    for name in re.findall(r"(?:\}|typedef [^;{(]*?) (ferry_\w+);", text):
        lines.append(f"{name}* typedef_{name};")
    for name in re.findall(r"typedef [^;{(]*\(\*(ferry_\w+)\)", text):
        lines.append(f"{name} typedef_{name};")
    for name in re.findall(r"^#define (FERRY_\w+) +[-(\d]", text, re.MULTILINE):
        lines.append(f"enum constant_{name} {{ value_of_{name} = {name} }} constant_{name};")
    return "\n".join(lines) + "\n"


def describe_abi(library: Path, include: Path, folder: Path) -> Path:
    (folder / "probe.c").write_text(probe_source(library, include))
    options = ("-g", "-shared", "-fPIC", f"-I{include}", f"-Wl,-soname,{soname(library)}")
    run(os.environ.get("CC", "cc"), *options, "probe.c", "-o", "probe.so", cwd=folder)
    description = folder / "abi.xml"
    description.write_text(run(*ABIDW, "probe.so", cwd=folder))
    return description


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--library", type=Path, default=ROOT / "build/lib/libferry.so")
    parser.add_argument("--include", type=Path, default=ROOT / "include")
    parser.add_argument("--baseline", type=Path, default=BASELINE)
    parser.add_argument("--renew", action="store_true", help="show the changes, and accept them")
    args = parser.parse_args()
    if not args.library.is_file():
        parser.error(f"{args.library} is not built")

    with tempfile.TemporaryDirectory() as folder:
        description = describe_abi(args.library, args.include.resolve(), Path(folder))
        # What is harmless to a binary, such as a field's new name, can still break its source.
        compare = ("abidiff", "--no-default-suppression", "--no-added-syms", "--harmless")
        changed = subprocess.run([*compare, args.baseline, description], check=False).returncode
        if args.renew:
            args.baseline.write_text(description.read_text())
            return 0
    if changed:
        print("The ABI has changed. docs/testing.md#the-abi says when to run abi/check.py --renew.")
    return 1 if changed else 0


if __name__ == "__main__":
    try:
        sys.exit(main())
    except (OSError, subprocess.CalledProcessError) as error:
        sys.exit(f"abi/check.py needs abigail-tools, binutils and a C compiler: {error}")
