// Memory and streams that a kernel's test owns.
#pragma once

#include <cuda_runtime_api.h>

#include <algorithm>
#include <memory>
#include <stdexcept>

#include "ferry/detail/portable.hpp"

namespace ferry::cuda {

inline void must(cudaError_t error) {
  if (error != cudaSuccess) throw std::runtime_error(cudaGetErrorString(error));
}

template <typename T>
using Owned = std::unique_ptr<T, cudaError_t (*)(T*)>;

template <typename T>
Owned<T> on_device(size_t count, int fill) {
  void* memory = nullptr;
  must(cudaMalloc(&memory, count * sizeof(T)));
  must(cudaMemset(memory, fill, count * sizeof(T)));
  return {static_cast<T*>(memory), [](T* owned) { return cudaFree(owned); }};
}

template <typename T>
Owned<T> pinned(size_t count) {
  void* memory = nullptr;
  must(cudaMallocHost(&memory, count * sizeof(T)));
  std::uninitialized_value_construct_n(static_cast<T*>(memory), count);
  return {static_cast<T*>(memory), [](T* owned) { return cudaFreeHost(owned); }};
}

template <typename T>
void store(T* on_device, const T& value) {
  must(cudaMemcpy(static_cast<void*>(on_device), static_cast<const void*>(&value), sizeof(T),
                  cudaMemcpyHostToDevice));
  must(cudaDeviceSynchronize());
}

inline Owned<CUstream_st> new_stream() {
  cudaStream_t stream = nullptr;
  must(cudaStreamCreateWithFlags(&stream, cudaStreamNonBlocking));
  return {stream, cudaStreamDestroy};
}

// In elements: from an aligned address, and past a row length rounded up to 16 bytes.
struct Placement {
  int offset = 0, padding = 0;
  bool pinned = false;  // in host memory
};

// It starts as NaN, and its allocation ends with its last element.
struct Matrix {
  static constexpr uint16_t kUnwritten = 0xFFFF;

  Matrix(int height, int width, Placement placement, int element = 2)
      : bytes(element),
        offset(placement.offset),
        ld(round_up(width, 16 / bytes) + placement.padding),
        size(offset + std::max(height - 1, 0) * ld + width),
        memory(placement.pinned ? pinned<std::byte>(size * bytes)
                                : on_device<std::byte>(size * bytes, 0xFF)) {
    if (placement.pinned) std::fill_n(memory.get(), size * bytes, std::byte{0xFF});
    must(cudaStreamSynchronize(nullptr));
  }

  std::byte* at(int64_t row, int64_t column) const {
    return memory.get() + (offset + row * ld + column) * bytes;
  }

  int bytes;  // of an element
  int64_t offset, ld, size;
  Owned<std::byte> memory;
};

}  // namespace ferry::cuda
