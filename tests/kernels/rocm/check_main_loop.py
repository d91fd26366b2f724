"""Checks the main loops of each GEMM kernel in built HIP objects.

A kernel has one for each tile: an innermost loop, by control flow, with MFMAs and 128-bit loads.
"""

from __future__ import annotations

import argparse
import json
import re
import subprocess
import sys
from dataclasses import dataclass
from pathlib import Path

from disassembly import Instruction, Kernel, named, read_kernels

VARIANTS = 6  # for each of two types: two layouts of B, and SwiGLU
FP8_VARIANTS = 4  # with and without scales along K, and SwiGLU
FP8_TYPES = {"gfx90a": 0, "gfx942": 1, "gfx950": 2}
TILE_LIST = Path(__file__).parents[3] / "kernels/rocm/gemm/tiles.hpp"
LEAST_SHARE = 0.9  # of the MFMA bound, for tiles of at least this many elements:
LARGE = 128 * 128
ITERATIONS = 100  # steps of a tile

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
    "copy_in_loop": {"register copy"},
}

LOADS = ("buffer_load", "global_load", "flat_load")
FORBIDDEN = {
    "cache write-back": ("buffer_wbl2", "s_dcache_wb"),
    "cache invalidation": ("buffer_inv", "buffer_wbinvl1"),
    "scalar load": ("s_load", "s_buffer_load"),
    # These also spill without scratch memory.
    "register copy": ("v_accvgpr", "v_readlane", "v_writelane", "v_readfirstlane"),
}


def is_wide(access: Instruction) -> bool:
    return access.name.endswith("dwordx4")


def mfma_loops(kernel: Kernel) -> list[list[Instruction]]:
    """The innermost loops with MFMAs."""
    loops = [loop for loop in kernel.loops() if named(loop, "v_mfma")]
    sets = [set(loop) for loop in loops]
    return [loop for loop in loops if not any(map(set(loop).__gt__, sets))]


def main_loops(kernel: Kernel) -> list[list[Instruction]]:
    """Without the slow loop, which loads outside itself or by bytes."""
    return [
        loop
        for loop in mfma_loops(kernel)
        if named(loop, *LOADS) and not named(loop, "global_load_ubyte", "flat_load_ubyte")
    ]


@dataclass(frozen=True)
class Variant:
    fp8: bool
    scaled: bool  # along K
    swiglu: bool

    @staticmethod
    def of(kernel: Kernel) -> Variant:
        symbol = kernel.symbol
        return Variant("Fp8Kernel" in symbol, "5TermsE2" in symbol, "Swiglu" in symbol)

    def tile_elements(self, loop: list[Instruction], target: str) -> int:
        """It counts only the MFMAs that the loop should have."""
        waves, mfmas_per_step = (8, 1 if self.fp8 else 2) if target == "gfx950" else (4, 4)
        terms = (128 if self.fp8 else 64) // mfmas_per_step
        suffix = "" if not self.fp8 else "_f8f6f4" if target == "gfx950" else "_fp8_fp8"
        mfmas = named(loop, f"v_mfma_f32_16x16x{terms}{suffix}")
        return waves * len(mfmas) * 16 * 16 // mfmas_per_step

    def listed_tiles(self, target: str) -> list[int]:
        """The elements of each, once for each pair of types that the kernel serves."""
        direct = target == "gfx950"
        if self.scaled:
            name = "kDirectScaledTiles" if direct else "kStagedScaledTiles"
        else:
            name = "kDirectFp8Tiles" if self.fp8 and direct else "kTiles"
        listing = TILE_LIST.read_text().partition(f"{name}[] =")[2].partition(";")[0]
        sides = [(int(rows), int(wide)) for rows, wide in re.findall(r"(\d+), (\d+)", listing)]
        if self.swiglu:
            sides = [side for side in sides if side[0].bit_count() == 1 and side[1] % 128 == 0]
        sizes = [rows * columns for rows, columns in sides if not direct or rows % 64 == 0]
        return sorted(sizes * (FP8_TYPES[target] ** 2 if self.fp8 else 1))


def find_faults(kernel: Kernel, loop: list[Instruction]) -> set[str]:
    if not loop:
        return {"no loop round the MFMAs" if named(kernel.instructions, "v_mfma") else "no MFMA"}
    faults = {fault for fault, prefixes in FORBIDDEN.items() if named(loop, *prefixes)}
    # On gfx90a scratch is reached by buffer accesses too, but of at most one word.
    short = [each for each in named(loop, "buffer_load", "buffer_store") if not is_wide(each)]
    if named(loop, "scratch_") or (kernel.scratch_bytes > 0 and short):
        faults.add("scratch")
    if kernel.scratch_bytes > 0:
        faults.add("scratch reserved")  # a launch may then wait for the runtime to allocate it
    widths = [is_wide(each) for each in named(loop, *LOADS)]
    if not any(widths):
        faults.add("no 128-bit load")
    if not all(widths) and "scratch" not in faults:
        faults.add("narrow load")
    return faults


def as_timed(each: Instruction) -> str:
    """What llvm-mca must be given to time it rightly.

    It ignores the types of an f8f6f4 MFMA, and gives it FP4's four passes. With FP8 it has eight,
    as LLVM's SISchedule.td says, and so an MFMA of eight passes on the same registers stands in.
    """
    if each.name != "v_mfma_f32_16x16x128_f8f6f4":
        return f"{each.name} {each.operands}"
    result, *factors, addend = re.sub(r" (cbsz|blgp):\d", "", each.operands).split(", ")
    last = [re.sub(r"\[\d+:(\d+)\]", r"\1", factor) for factor in factors]
    return f"v_mfma_f32_16x16x4_f32 {', '.join([result, *last, addend])}"


def shares_of_bound(mca: Path, target: str, loops: list[list[Instruction]]) -> list[float]:
    """The cycles that each loop's MFMAs take alone, over those of the whole loop on one wave."""
    source = "".join(
        "# LLVM-MCA-BEGIN\n" + "".join(f"{as_timed(each)}\n" for each in loop) + "# LLVM-MCA-END\n"
        for loop in loops
    )
    command = [mca, "-mtriple=amdgcn-amd-amdhsa", f"-mcpu={target}", f"-iterations={ITERATIONS}"]
    command += ["-json", "-resource-pressure=0"]
    report = subprocess.run(command, input=source, capture_output=True, text=True, check=True)
    shares = []
    for loop, region in zip(loops, json.loads(report.stdout)["CodeRegions"], strict=True):
        listed = zip(loop, region["InstructionInfoView"]["InstructionList"], strict=True)
        bound = sum(info["RThroughput"] for each, info in listed if each.name.startswith("v_mfma"))
        shares.append(bound * ITERATIONS / region["SummaryView"]["TotalCycles"])
    return shares


def check_gemm(kernel: Kernel, target: str, mca: Path | None) -> set[str]:
    loops = main_loops(kernel)
    variant = Variant.of(kernel)
    sizes = [variant.tile_elements(loop, target) for loop in loops]
    listed = variant.listed_tiles(target)
    faults = set() if sorted(sizes) == listed else {"not a main loop for each tile"}
    if not named(kernel.instructions, "buffer_inv"):
        faults.add("no acquire anywhere")
    if target != "gfx90a" and not any(
        "sc0 sc1" in each.operands for each in named(kernel.instructions, "global_store_dwordx4")
    ):
        faults.add("C is not written through")
    print(f"{kernel.symbol}: {kernel.scratch_bytes} bytes of scratch a lane")
    for size, loop in zip(sizes, loops, strict=True):
        faults |= find_faults(kernel, loop)
        if target == "gfx950" and not all("lds" in each.operands for each in named(loop, *LOADS)):
            faults.add("a load that is not straight to LDS")
        print(f"  {size} elements: {len(named(loop, 'v_mfma'))} MFMAs of {len(loop)} instructions")
    if mca is not None:
        for size, share in zip(sizes, shares_of_bound(mca, target, loops), strict=True):
            print(f"  {size} elements: {share:.1%} of the MFMA bound")
            if size >= LARGE and share < LEAST_SHARE:
                faults.add(f"a slow loop for {size} elements")
    return faults


def check_all(kernels: list[Kernel], target: str, mca: Path | None) -> bool:
    count = VARIANTS + FP8_VARIANTS
    faults = set() if len(kernels) == count else {f"{len(kernels)} kernels, not {count}"}
    for kernel in kernels:
        if FP8_TYPES[target] > 0 or not Variant.of(kernel).fp8:
            faults |= check_gemm(kernel, target, mca)
        elif named(kernel.instructions, "v_mfma", *LOADS):
            faults.add("an FP8 kernel that is not empty")
    for fault in sorted(faults):
        print(f"FAILED: {fault}")
    return not faults


def check_planted(kernels: list[Kernel], target: str, mca: Path | None) -> bool:
    loops = {each.symbol: next(iter(mfma_loops(each)), []) for each in kernels}
    found = {each.symbol: find_faults(each, loops[each.symbol]) for each in kernels}
    for symbol, expected in PLANTED.items():
        print(f"{symbol}: expected {expected}, found {found.get(symbol)}")
    if mca is None:
        return found == PLANTED
    (share,) = shares_of_bound(mca, target, [loops["fence_after_loop"]])
    print(f"a loop that waits for each load: {share:.1%} of the MFMA bound")
    return found == PLANTED and share < LEAST_SHARE


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("llvm_bin", type=Path, help="the folder of llvm-objdump")
    parser.add_argument("objects", type=Path, nargs="+")
    parser.add_argument("target", help="such as gfx942")
    parser.add_argument("--planted", action="store_true", help="the object is planted.hip's")
    parser.add_argument("--mca", type=Path, help="llvm-mca, to check the loops' speed too")
    options = parser.parse_args()
    kernels = [
        kernel
        for path in options.objects
        for kernel in read_kernels(options.llvm_bin, path, options.target)
    ]
    check = check_planted if options.planted else check_all
    return 0 if check(kernels, options.target, options.mca) else 1


if __name__ == "__main__":
    sys.exit(main())
