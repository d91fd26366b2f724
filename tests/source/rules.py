"""Two rules of the source that no compiler checks. tools/lint.sh runs them.

    rules.py includes FILE...    includes point down the layers
    rules.py names UNIT...       in a target's unit, no file's private name reaches a later file

They read text, and rely on clang-format to begin in the first column whatever a namespace holds.
"""

import os
import re
import sys
from collections import Counter
from collections.abc import Iterator
from functools import cache
from pathlib import Path

LAYERS = {"include": 0, "base": 1, "kernels": 2, "engines": 3, "runtime": 4, "tests": 6}
LAYERS |= dict.fromkeys(("tools", "bench", "python", "examples"), 5)
VENDORS = {"cuda", "rocm"}
VENDOR_HEADER = re.compile(r"cu(da|blas|b/)|nv(ml|tx)|nccl|hip|hsa|roc|rccl|amdgpu|libdrm/")
USERS_PROGRAMS = Path("tests/install")

INCLUDE = re.compile(r'^[ \t]*#[ \t]*include[ \t]*[<"]([^>"]+)', re.MULTILINE)
NOT_CODE = re.compile(
    r"""R"(\w*)\(.*?\)\1"|"(\\.|[^"\\\n])*"|(?<!\w)'(\\.|[^'\\])+'|//[^\n]*|/\*.*?\*/""", re.DOTALL
)
UNQUALIFIED = re.compile(r"(?<![\w.])(?<!->)(?<!::)[A-Za-z_]\w*")
TYPE = re.compile(r"(?:struct|class|union|enum(?: class)?|concept|using(?= \w+ =)) (\w+)\b(?!::|<)")
FUNCTION = re.compile(r"(?:[^=(]*[ &*])?(?!operator|static_assert|[A-Z_]+\()(\w+)\(")
VARIABLE = re.compile(r"(?:^[^={]*?[ &*]|, (?=\w+ = ))(\w+)(?= = |[{\[;])")


def find(root: Path, file: Path, header: str) -> Path | None:
    """The project's file that an #include names."""
    paths = (
        Path(os.path.normpath(folder / header)) for folder in (file.parent, Path(), Path("include"))
    )
    return next((path for path in paths if (root / path).is_file()), None)


def wrong_includes(root: Path, file: Path) -> Iterator[str]:
    for header in INCLUDE.findall((root / file).read_text()):
        parts = path.parts if (path := find(root, file, header)) else None
        if not parts:
            allowed = VENDORS & set(file.parent.parts) or file.is_relative_to(USERS_PROGRAMS)
            if VENDOR_HEADER.match(header) and not allowed:
                yield f"{file}: {header} is a vendor's header, for a cuda/ or rocm/ folder only"
        elif unknown := {file.parts[0], parts[0]} - LAYERS.keys():
            yield f"{file}: includes {header}, but {min(unknown)} is in no layer"
        elif LAYERS[parts[0]] > LAYERS[file.parts[0]]:
            yield f"{file}: includes {header}, but {parts[0]}/ lies above {file.parts[0]}/"
        elif file.is_relative_to("kernels/common") and {"host", *VENDORS} & set(parts):
            yield f"{file}: includes {header}, but kernels/common/ must not know a back end"


@cache
def code_of(path: Path) -> str:
    return NOT_CODE.sub("", INCLUDE.sub("", path.read_text()))


@cache
def declarations(path: Path) -> list[tuple[str, bool]]:
    """Each name that the file declares in a namespace, and whether it is private to the file."""
    found, anonymous = [], False
    for line in code_of(path).splitlines():
        if line.startswith(("namespace", "}")):
            # Only a namespace's end has spaces left where its comment was.
            anonymous = line == "namespace {" or (anonymous and line != "}  ")
        elif re.match(r"[\w\[]", line) and not line.startswith("template"):
            match = TYPE.match(line) or FUNCTION.match(line)
            names = [match[1]] if match else VARIABLE.findall(line.partition("(")[0])
            if match or not line.startswith(("using", "struct", "class")):
                found += [(name, anonymous or line.startswith("static ")) for name in names]
    return found


@cache
def with_headers(root: Path, file: Path) -> frozenset[Path]:
    files = [file]
    for each in files:
        headers = (
            find(root, each, header) for header in INCLUDE.findall((root / each).read_text())
        )
        files += [header for header in headers if header and header not in files]
    return frozenset(files)


def captured_names(root: Path, unit: Path) -> Iterator[str]:
    """Names that mean one thing to a file compiled alone, and may mean another in its unit."""
    owners: dict[str, Path] = {}
    seen: set[Path] = set()
    for file in map(Path, INCLUDE.findall(unit.read_text())):
        visible = with_headers(root, file)
        meant = {name: each for each in sorted(visible) for name, _ in declarations(root / each)}
        uses: Counter[str] = Counter()
        for each in visible - seen:
            uses.update(UNQUALIFIED.findall(code_of(root / each)))
            uses.subtract(name for name, _ in declarations(root / each))
        for name in sorted(owners.keys() & meant.keys() & (+uses).keys()):
            yield f"{owners[name]}: its {name} may stand in for that of {meant[name]} in {file}"
        seen |= visible
        owners |= {name: file for name, private in declarations(root / file) if private}


def main(rule: str, *files: str) -> int:
    check = {"includes": wrong_includes, "names": captured_names}[rule]
    findings = [finding for file in files for finding in check(Path.cwd(), Path(file))]
    sys.stdout.writelines(f"{finding}\n" for finding in findings)
    return 1 if findings else 0


if __name__ == "__main__":
    sys.exit(main(*sys.argv[1:]))
