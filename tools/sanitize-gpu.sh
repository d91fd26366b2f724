#!/usr/bin/env bash
# Runs compute-sanitizer over tests that between them launch every CUDA kernel of Ferry.
#
#   tools/sanitize-gpu.sh [TOOL...]    by default memcheck, racecheck and synccheck
#
# It needs a Hopper GPU, and the tests built. Each log stays in build/sanitize-gpu/.
set -euo pipefail
# shellcheck source=tools/setup.sh
source "$(dirname "${BASH_SOURCE[0]}")/setup.sh"

# A program and its filter. A sanitizer may run one kernel at a time, so no test here needs two
# kernels of one process to run at once.
readonly cases=(
  'cuda_gemm_test */CudaGemm.RaggedShapes/*:*/CudaGemm.UnalignedInputs/*:GroupCopy.*'
  'cuda_gemm_test */CudaGemmPeers.WritesTo*:*/CudaGemmPeers.MoversFetchChunks/*'
  'cuda_global_reduce_test *.CombinesInBlockOrder'
  'conformance_cuda AgGemm.PassivePeers/*:Collectives.PassivePeers/*'
  'conformance_cuda Fused.PassivePeers/*'
  'conformance_cuda Triggered.PassivePeersAndClosedGates/*:Device.PassivePeer/*'
  'conformance_cuda AgGemm.Trace/*'
  'conformance_cuda Fused.SameBits/*'
)
readonly logs=$build/sanitize-gpu
tools=("$@")
((${#tools[@]})) || tools=(memcheck racecheck synccheck)

# sanitize TOOL NUMBER
sanitize() {
  local program filter log=$logs/$1-$2.log
  read -r program filter <<<"${cases[$2]}"
  if FERRY_TEST_SMALL=1 compute-sanitizer --tool "$1" --target-processes all --error-exitcode 1 \
    "$build/tests/bin/$program" --gtest_filter="$filter" &>"$log" &&
    grep -q '^\[  PASSED  \] [1-9]' "$log" && ! grep -q '^\[  SKIPPED' "$log"; then
    say "$1 is clean on $(grep -c '^\[       OK' "$log") tests after $SECONDS s: $filter"
  else
    say "$1 failed, or a test did not run: see $log"
    return 1
  fi
}

have compute-sanitizer || die "compute-sanitizer is not on PATH"
mkdir -p "$logs"
status=0
# One tool at a time, as all together take more than 80 GB of the GPU's memory.
for tool in "${tools[@]}"; do
  running=()
  for number in "${!cases[@]}"; do
    sanitize "$tool" "$number" &
    running+=($!)
  done
  for process in "${running[@]}"; do wait "$process" || status=1; done
done
exit "$status"
