"""rules.py finds each planted fault, and accepts its harmless twin."""

import subprocess
import sys
from pathlib import Path

import pytest

HEADERS = (
    "include/ferry/ferry.h base/text.hpp kernels/common/tile.hpp kernels/cuda/shapes.hpp "
    "kernels/host/sum.hpp engines/backend.hpp runtime/world.hpp tools/common/shape.hpp "
    "tests/scratch.hpp attic/old.hpp"
)


def check(root, rule, files):
    """Writes the files, and returns what the rule says of the last."""
    for name, text in files.items():
        (root / name).parent.mkdir(parents=True, exist_ok=True)
        (root / name).write_text(text)
    command = (sys.executable, Path(__file__).with_name("rules.py"), rule, name)
    result = subprocess.run(command, cwd=root, capture_output=True, text=True, check=False)
    assert (result.returncode, result.stderr) == (1 if result.stdout else 0, "")
    return result.stdout


@pytest.mark.parametrize(
    ("file", "header", "finding"),
    [
        ("runtime/a.cpp", '"engines/backend.hpp"', ""),
        ("bench/a.cpp", '"tools/common/shape.hpp"', ""),
        ("base/a.cpp", "<ferry/ferry.h>", ""),
        ("kernels/cuda/a.cu", '"kernels/common/tile.hpp"', ""),
        ("engines/rocm/deep/a.cpp", "<hip/hip_runtime.h>", ""),
        ("engines/a.cpp", '"runtime/world.hpp"', "runtime/ lies above engines/"),
        ("kernels/a.cpp", '"../engines/backend.hpp"', "engines/ lies above kernels/"),
        ("include/ferry/a.h", '"base/text.hpp"', "base/ lies above include/"),
        ("tools/a.cpp", "<tests/scratch.hpp>", "tests/ lies above tools/"),
        ("tools/a.cpp", '"attic/old.hpp"', "attic is in no layer"),
        ("kernels/common/a.hpp", '"kernels/host/sum.hpp"', "must not know a back end"),
        ("kernels/common/epilogues/a.hpp", '"kernels/cuda/shapes.hpp"', "must not know a back end"),
        ("runtime/a.cpp", "<cuda_runtime.h>", "vendor's header"),
        ("engines/cuda.cpp", "<hsa/hsa.h>", "vendor's header"),
    ],
)
def test_includes(tmp_path, file, header, finding):
    files = dict.fromkeys(HEADERS.split(), "") | {file: f"#include <vector>\n#include {header}\n"}
    found = check(tmp_path, "includes", files)
    assert finding in found
    assert bool(found) == bool(finding)


def private(text):
    return f"namespace ferry::plan {{\nnamespace {{\n\n{text}\n\n}}  // namespace\n"


@pytest.mark.parametrize(
    ("first", "second", "captured"),
    [
        (private("constexpr int kMost = 2;"), "int f() { return kMost; }", "kMost"),
        (private("constexpr int kLeast = 1, kMost = 2;"), "int f() { return kMost; }", "kMost"),
        (private("struct Tile {};"), "Tile f();", "Tile"),
        (private("int round(int x) {\n  return x;\n}"), "int f() { return round(1); }", "round"),
        ("static int round(int x);", "int f() { return round(1); }", "round"),
        (private("int half(int x);"), private("int half(long x);\nint y = half(1);"), "half"),
        (private("constexpr int kTile = 2;"), '#include "base/late.hpp"', "kTile"),
        (private("constexpr int kMost = 2;"), "int f() { return ferry::kMost; }  // kMost", ""),
        (private("int x;") + "int round(long x) {}", "int f() { return round(1); }", ""),
        (private("int x = kMost;"), "int f() { return kMost; }", ""),
        (private("int Tile::round() {}"), "int f() { return round(1); }", ""),
    ],
)
def test_names(tmp_path, first, second, captured):
    files = {
        "base/sizes.hpp": "const int kMost = 1, kTile = 4;\nstruct Tile {};\nint round(long);\n",
        "base/late.hpp": "inline int twice() { return 2 * kTile; }\n",
        "runtime/first.cpp": f"{first}\n",
        "runtime/second.cpp": f'#include "base/sizes.hpp"\n{second}\n',
        "unit.cpp": '#include "runtime/first.cpp"\n#include "runtime/second.cpp"\n',
    }
    found = check(tmp_path, "names", files)
    assert found.partition(" may stand in")[0] == (
        captured and f"runtime/first.cpp: its {captured}"
    )
