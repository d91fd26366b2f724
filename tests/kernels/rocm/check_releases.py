"""Checks that no kernel stores anything while a cache write-back may still be running.

Clang does not count a write-back as an access in flight, and can drop the wait that follows it.
"""

from __future__ import annotations

import argparse
import sys
from pathlib import Path

from disassembly import Kernel, read_kernels

WRITES = tuple(
    f"{space}_{access}" for space in ("global", "flat", "buffer") for access in ("store", "atomic")
)


def is_overtaken(kernel: Kernel, write_back: int) -> bool:
    """Whether some path from that instruction reaches a write before a wait for all accesses."""
    index_of = {each.address: index for index, each in enumerate(kernel.instructions)}
    seen: set[int] = set()
    pending = [write_back + 1]
    while pending:
        index = pending.pop()
        each = kernel.instructions[index]
        if index in seen or each.name == "s_endpgm" or "vmcnt(0)" in each.operands:
            continue
        seen.add(index)
        if each.name.startswith(WRITES):
            return True
        if each.target is not None:
            pending.append(index_of[each.target])
        if each.name != "s_branch":
            pending.append(index + 1)
    return False


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("llvm_bin", type=Path, help="the folder of llvm-objdump")
    parser.add_argument("target", help="such as gfx942")
    parser.add_argument("objects", type=Path, nargs="+", help="those not from HIP are passed over")
    options = parser.parse_args()
    releases = faults = 0
    for path in options.objects:
        if ".hip" not in path.suffixes:
            continue
        for kernel in read_kernels(options.llvm_bin, path, options.target):
            for index, each in enumerate(kernel.instructions):
                if each.name != "buffer_wbl2":
                    continue
                releases += 1
                if is_overtaken(kernel, index):
                    faults += 1
                    print(f"FAILED: {kernel.symbol} does not wait at {each.address:#x}")
    print(f"{releases} write-backs, {faults} of them not waited for")
    return 0 if releases > 0 and faults == 0 else 1


if __name__ == "__main__":
    sys.exit(main())
