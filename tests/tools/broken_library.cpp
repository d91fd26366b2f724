// Preloaded over libferry on the host back end, to show that the command notices silent faults.
// Rank 1 flips the sign of the first element of C, and the last row of each 2D put to rank 0 is
// lost. With FERRY_BROKEN_BIT, that bit is flipped instead; with FERRY_BROKEN_RANKS=all, on every
// rank. A collective's result is spoilt likewise. With FERRY_BROKEN_LOAD, only a GEMM that is tuned
// to mover load is. With FERRY_BROKEN_PUTS, puts to every rank lose that row.
#include <dlfcn.h>
#include <ferry/collective.h>
#include <ferry/ferry.h>

#include <cstdint>
#include <cstdlib>

namespace {

template <typename Function>
Function* real(const char* name) {
  return reinterpret_cast<Function*>(dlsym(RTLD_NEXT, name));
}

void spoil(ferry_world* world, void* result) {
  ferry_world_info info = {sizeof info};
  ferry_world_get_info(world, &info);
  if (info.rank != 1 && std::getenv("FERRY_BROKEN_RANKS") == nullptr) return;
  const char* bit = std::getenv("FERRY_BROKEN_BIT");
  *static_cast<uint16_t*>(result) ^= 1 << (bit != nullptr ? std::strtol(bit, nullptr, 10) : 15);
}

}  // namespace

ferry_status ferry_gemm(ferry_world* world, const ferry_gemm_args* args, ferry_stream stream) {
  const ferry_status status = real<decltype(ferry_gemm)>("ferry_gemm")(world, args, stream);
  const bool loads = args->tuning != nullptr && args->tuning->mover == FERRY_MOVER_LOAD;
  if (loads || std::getenv("FERRY_BROKEN_LOAD") == nullptr) spoil(world, args->c);
  return status;
}

ferry_status ferry_collective(ferry_world* world, const ferry_collective_args* args,
                              ferry_stream stream) {
  const ferry_status status =
      real<decltype(ferry_collective)>("ferry_collective")(world, args, stream);
  spoil(world, args->output);
  return status;
}

ferry_status ferry_put(ferry_queue* queue, const ferry_transfer* transfer, ferry_stream stream) {
  ferry_queue_info info = {sizeof info};
  ferry_queue_get_info(queue, &info);
  ferry_transfer shorter = *transfer;
  const bool broken = info.peer == 0 || std::getenv("FERRY_BROKEN_PUTS") != nullptr;
  if (broken && shorter.height > 1) --shorter.height;
  return real<decltype(ferry_put)>("ferry_put")(queue, &shorter, stream);
}
