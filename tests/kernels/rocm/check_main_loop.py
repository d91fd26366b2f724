"""Checks the main loop of each GEMM kernel in a built HIP object.

The main loop is the innermost loop, by control flow, that holds every MFMA of its kernel.
"""

from __future__ import annotations

import argparse
import sys
from collections import Counter
from pathlib import Path

from disassembly import Instruction, Kernel, named, read_kernels

# Two types and two layouts of B; the wide kernel has three tiles as well.
GEMM_KERNELS = {"wide_gemm": 12, "narrow_gemm": 4}

# The faults that must be found in planted.hip, and no others.
PLANTED = {
    "fence_after_loop": set(),
    "no_mfma": {"no MFMA"},
    "no_loop": {"no loop round the MFMAs"},
    "wide_load_before_loop": {"no 128-bit load", "narrow load"},
    "rare_release_in_loop": {"cache write-back"},
    "acquire_in_loop": {"cache invalidation"},
    "scalar_load_in_loop": {"scalar load"},
    "scratch_in_loop": {"scratch", "scratch reserved"},
}

LOADS = ("buffer_load", "global_load", "flat_load")
FORBIDDEN = {
    "cache write-back": ("buffer_wbl2", "s_dcache_wb"),
    "cache invalidation": ("buffer_inv", "buffer_wbinvl1"),
    "scalar load": ("s_load", "s_buffer_load"),
}


def is_wide(access: Instruction) -> bool:
    return access.name.endswith("dwordx4")


def main_loop(kernel: Kernel) -> list[Instruction]:
    """Empty if there is none."""
    mfmas = set(named(kernel.instructions, "v_mfma"))
    holding = [loop for loop in kernel.loops() if mfmas and mfmas <= set(loop)]
    return min(holding, key=len) if holding else []


def find_faults(kernel: Kernel, loop: list[Instruction], wide: bool) -> set[str]:
    if not loop:
        return {"no loop round the MFMAs" if named(kernel.instructions, "v_mfma") else "no MFMA"}
    faults = {fault for fault, prefixes in FORBIDDEN.items() if named(loop, *prefixes)}
    # On gfx90a scratch is reached by buffer accesses too, but of at most one word.
    short = [each for each in named(loop, "buffer_load", "buffer_store") if not is_wide(each)]
    if named(loop, "scratch_") or (kernel.scratch_bytes > 0 and short):
        faults.add("scratch")
    if kernel.scratch_bytes > 0:
        faults.add("scratch reserved")  # a launch may then wait for the runtime to allocate it
    if wide:
        widths = [is_wide(each) for each in named(loop, *LOADS)]
        if not any(widths):
            faults.add("no 128-bit load")
        if not all(widths) and "scratch" not in faults:
            faults.add("narrow load")
    return faults


def check_gemm(kernels: list[Kernel], target: str) -> bool:
    good = True
    for family, expected in GEMM_KERNELS.items():
        members = [kernel for kernel in kernels if family in kernel.symbol]
        if len(members) != expected:
            print(f"FAILED: {len(members)} kernels named {family}, not {expected}")
            good = False
        for kernel in members:
            loop = main_loop(kernel)
            faults = find_faults(kernel, loop, wide=family == "wide_gemm")
            if target.startswith("gfx950") and not named(loop, "v_mfma_f32_16x16x32"):
                faults.add("not gfx950's wider MFMA")
            if not named(kernel.instructions, "buffer_inv"):
                faults.add("no acquire anywhere")
            counts = Counter(each.name for each in named(loop, "v_mfma", "ds_", *LOADS))
            print(f"{kernel.symbol}: {kernel.scratch_bytes} bytes of scratch a lane")
            print(f"  {len(loop)} instructions in the loop: {dict(counts)}")
            if faults:
                print(f"  FAILED: {', '.join(sorted(faults))}")
                good = False
    return good


def check_planted(kernels: list[Kernel]) -> bool:
    found = {each.symbol: find_faults(each, main_loop(each), wide=True) for each in kernels}
    for symbol, expected in PLANTED.items():
        print(f"{symbol}: expected {expected}, found {found.get(symbol)}")
    return found == PLANTED


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("llvm_bin", type=Path, help="the folder of llvm-objdump")
    parser.add_argument("object", type=Path)
    parser.add_argument("target", help="such as gfx942")
    parser.add_argument("--planted", action="store_true", help="the object is planted.hip's")
    options = parser.parse_args()
    kernels = read_kernels(options.llvm_bin, options.object, options.target)
    good = check_planted(kernels) if options.planted else check_gemm(kernels, options.target)
    return 0 if good else 1


if __name__ == "__main__":
    sys.exit(main())
