#include "engines/rocm/kfd.hpp"

#include <hsakmt/hsakmt.h>

namespace ferry::rocm {
namespace {

constexpr size_t kPageBytes = 4096;

// Releases of libhsakmt differ in which status they give for one cause.
void check(HSAKMT_STATUS status, std::string_view action) {
  if (status == HSAKMT_STATUS_SUCCESS) return;
  fail(FERRY_ERROR_SYSTEM, "cannot {}: libhsakmt status {}", action, static_cast<int>(status));
}

// Once per process. Closing would take away state that ROCr's copy shares, so it stays open.
HsaVersionInfo open_driver() {
  static const HSAKMT_STATUS opened = [] {
    const HSAKMT_STATUS status = hsaKmtOpenKFD();
    if (status != HSAKMT_STATUS_SUCCESS && status != HSAKMT_STATUS_KERNEL_ALREADY_OPENED) {
      return status;
    }
    HsaSystemProperties properties{};
    return hsaKmtAcquireSystemProperties(&properties);  // this also prepares the apertures
  }();
  check(opened, "open /dev/kfd beside ROCr");
  HsaVersionInfo version{};
  check(hsaKmtGetVersion(&version), "read the driver's version");
  return version;
}

// A mapping of its own, as the driver requires of a ring.
class Mapping {
 public:
  Mapping(uint32_t node, size_t bytes) : bytes_(round_up(bytes, kPageBytes)) {
    HsaMemFlags flags{};
    flags.ui32.NonPaged = 1;  // on a GPU's node: device memory
    flags.ui32.HostAccess = 1;
    flags.ui32.ExecuteAccess = 1;
    flags.ui32.Uncached = 1;
    flags.ui32.NoNUMABind = 1;
    flags.ui32.PageSize = HSA_PAGE_SIZE_4KB;
    check(hsaKmtAllocMemory(node, bytes_, flags, &data_),
          "allocate device memory that the host can write, which needs a large BAR");
    const HSAKMT_STATUS mapped =
        hsaKmtMapMemoryToGPUNodes(data_, bytes_, nullptr, HsaMemMapFlags{}, 1, &node);
    if (mapped != HSAKMT_STATUS_SUCCESS) hsaKmtFreeMemory(data_, bytes_);
    check(mapped, "map a ring to the GPU");
  }
  Mapping(const Mapping&) = delete;
  Mapping& operator=(const Mapping&) = delete;
  ~Mapping() {
    if (data_ == nullptr) return;
    hsaKmtUnmapMemoryToGPU(data_);
    hsaKmtFreeMemory(data_, bytes_);
  }

  void* data() const { return data_; }
  void leak() { data_ = nullptr; }

 private:
  void* data_ = nullptr;
  size_t bytes_;
};

class ThunkQueue final : public KfdQueue {
 public:
  ThunkQueue(const Gpu& gpu, int engine, bool by_id, size_t ring_bytes, size_t state_bytes)
      : ring_(gpu.node, ring_bytes), state_(gpu.node, state_bytes) {
    const HSA_QUEUE_TYPE kind = engine < gpu.engines.host ? HSA_QUEUE_SDMA : HSA_QUEUE_SDMA_XGMI;
    HsaQueueResource queue{};
    check(hsaKmtCreateQueueExt(gpu.node, by_id ? HSA_QUEUE_SDMA_BY_ENG_ID : kind, 100,
                               HSA_QUEUE_PRIORITY_NORMAL, by_id ? engine : 0, ring_.data(),
                               ring_bytes, nullptr, &queue),
          fmt::format("create a queue on SDMA engine {}, whose slots may all be taken", engine));
    id_ = queue.QueueId;
    ring = static_cast<uint32_t*>(ring_.data());
    state = state_.data();
    rptr = queue.Queue_read_ptr_aql;
    wptr = queue.Queue_write_ptr_aql;
    doorbell = queue.Queue_DoorBell_aql;
    engine_chosen = by_id;
  }
  ~ThunkQueue() override {
    if (hsaKmtDestroyQueue(id_) == HSAKMT_STATUS_SUCCESS) return;
    ring_.leak();  // the engine may still use them
    state_.leak();
  }

 private:
  Mapping ring_, state_;
  HSA_QUEUEID id_ = 0;
};

// If libhsakmt cannot map the doorbells to the GPU, it quietly maps them for the host alone,
// outside the memory that it tracks. A kernel's store to one would then kill the process.
bool is_mapped_to_gpu(const void* doorbell) {
  HsaPointerInfo info{};
  return hsaKmtQueryPointerInfo(doorbell, &info) == HSAKMT_STATUS_SUCCESS &&
         info.Type != HSA_POINTER_UNKNOWN;
}

}  // namespace

std::unique_ptr<KfdQueue> create_kfd_queue(const Gpu& gpu, int engine, size_t ring_bytes,
                                           size_t state_bytes) {
  const HsaVersionInfo version = open_driver();
  const bool by_id =
      version.KernelInterfaceMajorVersion > 1 || version.KernelInterfaceMinorVersion >= 17;
  auto queue = std::make_unique<ThunkQueue>(gpu, engine, by_id, ring_bytes, state_bytes);
  if (!is_mapped_to_gpu(queue->doorbell)) {
    fail(FERRY_ERROR_UNSUPPORTED, "the driver did not map the queue's doorbell to the GPU");
  }
  if (!by_id && is_misrouted(gpu.engines, reinterpret_cast<uintptr_t>(queue->doorbell))) {
    fail(FERRY_ERROR_UNSUPPORTED,
         "the driver chose an odd engine, whose doorbell kernels cannot ring; choosing the engine "
         "needs KFD interface 1.17, and this is 1.{}",
         version.KernelInterfaceMinorVersion);
  }
  return queue;
}

}  // namespace ferry::rocm
