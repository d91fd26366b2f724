"""tidy.py CLANG_TIDY BUILD JOBS FILE...: checks each unit of the build that has one of the files.

Some checks look only at the main file, so a unit's sources are pasted into one, not included.
"""

import json
import re
import shlex
import subprocess
import sys
import tempfile
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

# Parsing these takes longer than checking most units, so it is done once.
COMMON = (
    "algorithm chrono filesystem fmt/core.h functional map memory mutex optional thread variant"
)


def sources_of(unit: Path) -> list[Path]:
    names = re.findall(r'"(.*)"', unit.read_text()) if unit.match("*.unit.cpp") else [unit]
    return [Path(name).resolve() for name in names]


def options_for(unit: Path, command: str, scratch: Path) -> list[str]:
    compiler, *words = shlex.split(command)
    words = [word for word in words[: words.index("-o")] if not word.startswith(("-O", "-f", "-W"))]
    if unit.suffix == ".cu":
        # Clang cannot read most of nvcc's options, and takes all asm statements for equal.
        words = [word for word in words if word.startswith(("-D", "-I", "-std"))]
        words += ["-xcuda", f"--cuda-path={Path(compiler).parents[1]}", "--cuda-host-only"]
        words += ["--cuda-gpu-arch=sm_90a", "-include", f"{scratch}/missing_from_clang.cuh"]
        return ["--checks=-bugprone-branch-clone", "--", *words]
    if unit.suffix == ".cpp" and "-std=c++20" in words:
        words += ["-include-pch", f"{scratch}/{'tests' if 'tests' in unit.parts else 'common'}.pch"]
    return ["--", *words]


def check(tidy: str, unit: Path, command: str, scratch: Path) -> bool:
    """Prints a unit's findings together, and only if it has some."""
    sources = sources_of(unit)
    lines = [(s, *each) for s in sources for each in enumerate(s.read_text().split("\n"), 1)]
    main = sources[0]
    if len(sources) > 1:
        main = scratch / unit.name
        main.write_text("\n".join(text for _, _, text in lines))
    words = [tidy, "--quiet", "--config-file=.clang-tidy", str(main)]
    words += options_for(unit, command, scratch)
    run = subprocess.run(words, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True)
    if run.returncode != 0:
        place = re.compile(rf"{re.escape(str(main))}:(\d+)")
        text = place.sub(lambda match: "{}:{}".format(*lines[int(match[1]) - 1]), run.stdout)
        print(re.sub(r"(?m)^ *\d* \| ", "    ", text))
    return run.returncode == 0


def main(tidy: str, build: str, jobs: str, *files: str) -> int:
    entries = json.loads(Path(build, "compile_commands.json").read_text())
    commands = {Path(entry["file"]): entry["command"] for entry in entries}
    chosen = {Path(file).resolve() for file in files}
    units = [unit for unit in commands if chosen.intersection(sources_of(unit))]
    with tempfile.TemporaryDirectory() as folder, ThreadPoolExecutor(int(jobs)) as pool:
        scratch = Path(folder)
        (scratch / "missing_from_clang.cuh").write_text(
            "".join(f"template <class T> __device__ void __stc{x}(T*, T);\n" for x in "sg")
        )
        for name, headers in ("common", COMMON), ("tests", f"{COMMON} gtest/gtest.h"):
            (scratch / name).write_text("".join(f"#include <{h}>\n" for h in headers.split()))
            options = ["-std=c++20", "-DNDEBUG", "-DFMT_SHARED", "-fpch-instantiate-templates"]
            clang = [tidy.replace("-tidy", "++"), *options, "-xc++-header", name]
            subprocess.run([*clang, "-o", f"{name}.pch"], cwd=scratch, check=True)
        results = list(pool.map(lambda unit: check(tidy, unit, commands[unit], scratch), units))
    return 0 if all(results) else 1


if __name__ == "__main__":
    sys.exit(main(*sys.argv[1:]))
