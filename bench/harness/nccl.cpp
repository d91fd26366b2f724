#include "bench/harness/nccl.hpp"

namespace ferry::bench {
namespace {

// The values of ncclSum, and of ncclBfloat16, ncclFloat16 and ncclFloat32 by ferry_dtype.
constexpr int kSum = 0;
constexpr std::array kTypes{9, 6, 7};

SharedLibrary library_for(const std::string& backend) {
  return SharedLibrary(backend == "rocm" ? "librccl.so.1" : "libnccl.so.2");
}

}  // namespace

std::string Nccl::version(const std::string& backend) {
  if (backend == "host") return "";
  auto* const get = library_for(backend).find<int(int*)>("ncclGetVersion");
  int code = 0;
  if (get == nullptr || get(&code) != 0) return "";
  return fmt::format("{}.{}.{}", code / 10000, code / 100 % 100, code % 100);
}

bool Nccl::serves(const ThreadRanks& ranks, const Collective& collective) {
  const ferry_world_info& info = ranks[0].info();
  return ranks.size() <= info.visible_devices && collective.count() % ranks.size() == 0 &&
         !version(info.backend).empty();
}

template <typename... Args>
void Nccl::call(const char* name, Args... args) const {
  const int result = library_.require<int(Args...)>(name)(args...);
  if (result == 0) return;
  const char* cause = library_.require<const char*(int)>("ncclGetErrorString")(result);
  fail_run("{}: {}", name, cause);
}

Nccl::Nccl(const ThreadRanks& ranks)
    : ranks_(ranks), library_(library_for(ranks[0].info().backend)), communicators_(ranks.size()) {
  std::vector<int> devices(ranks.size());
  for (int rank = 0; rank < ranks.size(); ++rank) devices[rank] = ranks[rank].info().device;
  call("ncclCommInitAll", communicators_.data(), ranks.size(), devices.data());
}

Nccl::~Nccl() {
  auto* const destroy = library_.find<int(void*)>("ncclCommDestroy");
  if (destroy == nullptr) return;
  for (void* communicator : communicators_) destroy(communicator);
}

void Nccl::enqueue(const Collective& collective, int rank, const Slot& slot) const {
  const auto [input, output] = slot;
  void* const communicator = communicators_[rank];
  ferry_stream stream = ranks_[rank].stream();
  const int type = kTypes.at(collective.dtype);
  const size_t whole = collective.count();
  const size_t part = whole / collective.ranks;
  switch (collective.operation) {
    case FERRY_ALL_GATHER:
      return call("ncclAllGather", input, output, part, type, communicator, stream);
    case FERRY_ALL_REDUCE:
      return call("ncclAllReduce", input, output, whole, type, kSum, communicator, stream);
    case FERRY_REDUCE_SCATTER:
      return call("ncclReduceScatter", input, output, part, type, kSum, communicator, stream);
    case FERRY_ALL_TO_ALL:
      call("ncclGroupStart");
      for (int peer = 0; peer < collective.ranks; ++peer) {
        const size_t offset = peer * part * collective.element_bytes();
        call("ncclSend", input + offset, part, type, peer, communicator, stream);
        call("ncclRecv", output + offset, part, type, peer, communicator, stream);
      }
      return call("ncclGroupEnd");
  }
}

}  // namespace ferry::bench
