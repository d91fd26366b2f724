// The launcher: picks a kernel and sizes the grid.
#include "kernels/cuda/gemm.hpp"

#include <algorithm>
#include <atomic>

#include "kernels/cuda/estimates.hpp"
#include "kernels/cuda/tensor_maps.hpp"

namespace ferry::cuda {
namespace {

constexpr int kMaxDevices = 64;

// How many workers of each shape fit on each device at once; 0 until its kernels are loaded.
std::atomic<int> capacities[kMaxDevices][kShapes.size()];

constexpr auto kTmaEntries =
    for_each_variant([]<typename Variant>(Variant) { return &tma_entries<Variant>; });

// By whether they are fast, and then by whether they have SwiGLU.
constexpr TmaEntries (*kFp8Entries[2][2])() = {
    {tma_entries<Fp8Variant<ScaleAndBias, false>>, tma_entries<Fp8Variant<Swiglu, false>>},
    {tma_entries<Fp8Variant<ScaleAndBias, true>>, tma_entries<Fp8Variant<Swiglu, true>>}};

// The kernels of one shape for a call. `tma` is null if there are none.
struct Kernels {
  Entry tma, unaligned;
};

bool takes_fp8(const GemmArgs& args) {
  const auto starts_block = [](const Arrival& chunk) { return chunk.k_begin % kScaleBlock == 0; };
  return is_nvidia_fp8(args.input.dtype) && is_nvidia_fp8(args.b_dtype) &&
         (args.c_dtype == FERRY_BF16 || args.c_dtype == FERRY_F16) &&
         args.b_layout == FERRY_LAYOUT_NK && !reads_peers(args) &&
         std::all_of(args.schedule.chunks, args.schedule.chunks + args.schedule.chunk_count,
                     starts_block);
}

Kernels kernels_for(const GemmArgs& args, size_t index) {
  const bool swaps = args.schedule.tile_n != kShapes[index].block_n;
  if (is_fp8(args.b_dtype)) {
    if (swaps || !takes_fp8(args)) return {};
    const bool fast = args.fp8_loop() == kFastSums && kShapes[index].fp8.fast &&
                      args.input.dtype == FERRY_E4M3FN && args.b_dtype == FERRY_E4M3FN;
    return {kFp8Entries[fast ? 1 : 0][args.swiglu ? 1 : 0]()[index],
            unaligned_fp8_entry(args.swiglu)};
  }
  const size_t variant = variant_of(args);
  if (variant == kTmaEntries.size() || (swaps && args.swiglu)) return {};
  return {kTmaEntries[variant]()[index], unaligned_entry(variant)};
}

// Whether some K step holds columns of A with two ranks' scales.
bool owners_share_steps(const GemmArgs& args) {
  if (args.a_span != ScaleSpan::kOwner) return false;
  return std::ranges::any_of(args.schedule.edges, [&](int32_t edge) {
    return edge < args.schedule.k && edge % kScaleBlock != 0;
  });
}

cudaError_t current_device(int& device) {
  if (const cudaError_t error = cudaGetDevice(&device)) return error;
  return device < kMaxDevices ? cudaSuccess : cudaErrorInvalidDevice;
}

class Launch {
 public:
  Launch(const Entry& entry, int blocks) : kernel_(entry.kernel) {
    config_.gridDim = dim3(blocks);
    config_.blockDim = dim3(entry.threads);
    config_.dynamicSmemBytes = entry.shared_bytes;
    config_.attrs = attributes_.data();
  }
  Launch(const Launch&) = delete;
  Launch& operator=(const Launch&) = delete;

  void form_clusters(unsigned size) {
    add(cudaLaunchAttributeClusterDimension).clusterDim = {size, 1, 1};
  }

  // It may begin as soon as the kernel before it allows.
  void begin_early() {
    add(cudaLaunchAttributeProgrammaticStreamSerialization).programmaticStreamSerializationAllowed =
        1;
  }

  cudaError_t count_clusters(int& clusters) const {
    return cudaOccupancyMaxActiveClusters(&clusters, kernel_, &config_);
  }

  template <typename... Arguments>
  cudaError_t start(cudaStream_t stream, const Arguments&... arguments) {
    void* pointers[] = {const_cast<Arguments*>(&arguments)...};
    config_.stream = stream;
    return cudaLaunchKernelExC(&config_, kernel_, pointers);
  }

 private:
  cudaLaunchAttributeValue& add(cudaLaunchAttributeID id) {
    cudaLaunchAttribute& attribute = attributes_[config_.numAttrs++];
    attribute.id = id;
    return attribute.val;
  }

  const void* kernel_;
  std::array<cudaLaunchAttribute, 2> attributes_{};
  cudaLaunchConfig_t config_{};
};

cudaError_t load(const Entry& entry) {
  if (entry.kernel == nullptr) return cudaSuccess;
  cudaFuncAttributes attributes;  // asking for them is what defeats lazy loading
  if (const cudaError_t error = cudaFuncGetAttributes(&attributes, entry.kernel)) return error;
  return cudaFuncSetAttribute(entry.kernel, cudaFuncAttributeMaxDynamicSharedMemorySize,
                              entry.shared_bytes);
}

cudaError_t load(const TmaEntries& entries) {
  for (const Entry& entry : entries) {
    if (const cudaError_t error = load(entry)) return error;
  }
  return cudaSuccess;
}

// For a launch whose waves have this many workers.
Split split_for(const GemmArgs& args, int workers, std::span<Partials> partials, int blocks) {
  const Schedule& s = args.schedule;
  const auto tiles = static_cast<int32_t>(tile_count(s));
  const int32_t count = tiles % workers, steps = steps_along_k(s, args.b_dtype);
  const int slots = std::min({workers, static_cast<int>(partials.size()) / blocks, UINT8_MAX});
  const Split none{tiles, 0, 1};
  if (s.k_parts < 2 || count == 0 || count > slots) return none;
  const bool followed = tiles > workers && ends_in_slices(s);
  const int32_t first = tiles - count - (followed ? workers : 0);
  const int32_t parts = std::min({s.k_parts, slots / count, steps});
  if (parts > 2) return {first, count, parts, 0, partials.data()};
  const int32_t turns = ceil_div(count, workers - count);
  const int32_t helped = (steps - kStepsToHandOver * turns) / (turns + 1);
  return helped > 0 ? Split{first, count, 2, helped, partials.data()} : none;
}

cudaError_t launch_shape(const GemmArgs& args, size_t index, int room, std::span<Partials> partials,
                         cudaStream_t stream) {
  const Shape& shape = kShapes[index];
  const auto tiles = static_cast<int32_t>(tile_count(args.schedule));
  const int movers = args.movers.groups;
  const Kernels kernels = kernels_for(args, index);
  if (kernels.tma.kernel == nullptr) return cudaErrorInvalidValue;
  if (tiles + movers == 0) return cudaSuccess;
  TensorMaps maps{};
  const bool swaps = args.schedule.tile_n != shape.block_n;
  const Described described =
      (swaps && args.b_layout == FERRY_LAYOUT_KN) || owners_share_steps(args)
          ? Described::kUnsuited
          : describe_operands(args, shape.blocks, maps);
  if (described == Described::kRefused) return cudaErrorInvalidValue;
  if (described == Described::kUnsuited) {
    const int blocks = std::min(room * shape.blocks, tiles) + movers;
    return Launch(kernels.unaligned, blocks)
        .start(stream, batches_of(args, blocks, tiles, tiles), args);
  }
  // Movers that fetch A are done before the last wave can start; those that send C are not.
  const int wave = room + (args.schedule.output_chunk_count == 0 ? movers : 0);
  const Split split = split_for(args, wave, partials, shape.blocks);
  const int32_t items = tiles + split.extra_items();
  const int workers = std::min(room, items) + movers;
  Launch launch(kernels.tma, workers * shape.blocks);
  if (shape.blocks > 1) launch.form_clusters(shape.blocks);
  if (args.follows_meet) launch.begin_early();
  return launch.start(stream, maps, split, batches_of(args, workers, split.first, items), args);
}

}  // namespace

std::span<const GemmKernel> gemm_kernels() { return kKernels; }

cudaError_t load_gemm_kernels() {
  if (!has_tensor_maps()) return cudaErrorSymbolNotFound;
  int device = 0;
  if (const cudaError_t error = current_device(device)) return error;
  for (size_t variant = 0; variant < kTmaEntries.size(); ++variant) {
    if (const cudaError_t error = load(unaligned_entry(variant))) return error;
    if (const cudaError_t error = load(kTmaEntries[variant]())) return error;
  }
  for (const int swiglu : {0, 1}) {
    if (const cudaError_t error = load(unaligned_fp8_entry(swiglu != 0))) return error;
    for (const auto& entries : kFp8Entries) {
      if (const cudaError_t error = load(entries[swiglu]())) return error;
    }
  }
  // Every kernel takes a whole SM, so the variant does not change how many fit.
  const TmaEntries entries = kTmaEntries[0]();
  for (size_t i = 0; i < kShapes.size(); ++i) {
    Launch one_worker(entries[i], kShapes[i].blocks);
    one_worker.form_clusters(kShapes[i].blocks);
    int capacity = 0;
    if (const cudaError_t error = one_worker.count_clusters(capacity)) return error;
    capacities[device][i] = capacity;
  }
  return cudaSuccess;
}

cudaError_t launch_gemm(const GemmArgs& args, std::span<Partials> partials, cudaStream_t stream) {
  const auto shape = std::ranges::find_if(kShapes, [&](const Shape& candidate) {
    return candidate.serves(args.schedule.tile_m, args.schedule.tile_n);
  });
  if (shape == kShapes.end() || args.workers < 1) return cudaErrorInvalidValue;
  const size_t index = shape - kShapes.begin();
  const int movers = args.movers.groups;
  const int64_t tiles = tile_count(args.schedule);
  // Clusters take no roles and mix no rows. An output chunk past the last tile would never be made.
  if ((shape->blocks > 1 && (movers > 0 || args.schedule.mixes_rows)) ||
      in_output_chunk(args.schedule, static_cast<int32_t>(tiles))) {
    return cudaErrorInvalidValue;
  }

  int device = 0;
  if (const cudaError_t error = current_device(device)) return error;
  const int room = capacities[device][index] - movers;
  if (room < 1) return cudaErrorLaunchOutOfResources;
  return launch_shape(args, index, std::min(args.workers, room), partials, stream);
}

}  // namespace ferry::cuda
