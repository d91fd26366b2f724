#include "engines/cuda/call_order.hpp"

#include <utility>

namespace ferry::cuda {
namespace {

// CUDA 13 gives the forms with edge data the plain names.
#if CUDART_VERSION >= 13000
constexpr auto kGetCaptureInfo = cudaStreamGetCaptureInfo;
constexpr auto kAddEdges = cudaGraphAddDependencies;
constexpr auto kRemoveEdges = cudaGraphRemoveDependencies;
#else
constexpr auto kGetCaptureInfo = cudaStreamGetCaptureInfo_v3;
constexpr auto kAddEdges = cudaGraphAddDependencies_v2;
constexpr auto kRemoveEdges = cudaGraphRemoveDependencies_v2;
#endif

}  // namespace

CallOrder::CallOrder(CUcontext context)
    : last_call_(make_event(context)), last_captured_(make_event(context)) {}

void CallOrder::begin(cudaStream_t stream, unsigned long long capture) {
  constexpr const char* kWhat = "order a call after the last";
  if (capture == 0) {
    check(cudaStreamWaitEvent(stream, last_call_.get()), kWhat);
  } else if (capture != capture_) {
    check(cudaStreamWaitEvent(stream, last_call_.get(), cudaEventWaitExternal), kWhat);
  } else if (stream != stream_ || stream == cudaStreamPerThread) {
    check(cudaStreamWaitEvent(stream, last_captured_.get()), kWhat);
  }
}

void CallOrder::end(cudaStream_t stream, unsigned long long capture) {
  check(cudaEventRecord((capture == 0 ? last_call_ : last_captured_).get(), stream),
        "mark the end of a call");
  if (capture == 0) return;
  if (std::exchange(capture_, capture) != capture) {
    record_node_ = nullptr;
    ends_.clear();
  }
  stream_ = stream;
  move_record_node(stream);
}

void CallOrder::synchronize() const {
  check(cudaEventSynchronize(last_call_.get()), "wait for the earlier calls");
}

// A graph that is being captured may have its edges changed, but not its nodes removed.
void CallOrder::move_record_node(cudaStream_t stream) {
  constexpr const char* kWhat = "mark the end of a captured call";
  cudaStreamCaptureStatus status{};
  cudaGraph_t graph = nullptr;
  const cudaGraphNode_t* nodes = nullptr;
  const cudaGraphEdgeData* edges = nullptr;
  size_t count = 0;
  check(kGetCaptureInfo(stream, &status, nullptr, &graph, &nodes, &edges, &count), kWhat);
  const std::vector<cudaGraphNode_t> before = std::exchange(ends_, {nodes, nodes + count});
  if (record_node_ == nullptr) {
    check(cudaGraphAddEventRecordNode(&record_node_, graph, ends_.data(), count, last_call_.get()),
          kWhat);
    return;
  }
  for (const cudaGraphNode_t& node : before) {
    check(kRemoveEdges(graph, &node, &record_node_, nullptr, 1), kWhat);
  }
  for (const cudaGraphNode_t& node : ends_) {
    check(kAddEdges(graph, &node, &record_node_, nullptr, 1), kWhat);
  }
}

}  // namespace ferry::cuda
