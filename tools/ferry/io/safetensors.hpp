// Matrices in safetensors files. Input that cannot be used is refused as bad usage.
#pragma once

#include <ferry/ferry.h>

#include <cstdint>
#include <optional>
#include <string>

#include "tools/common/matrix.hpp"

namespace ferry::cli {

enum class StoredType {
  kBf16 = FERRY_BF16,
  kF16 = FERRY_F16,
  kF32 = FERRY_F32,
  kF64,
  kE4m3fn = FERRY_E4M3FN,
  kE4m3fnuz = FERRY_E4M3FNUZ,
  kE5m2 = FERRY_E5M2,
  kE8m0  // a power of two, for scales
};

// A matrix that lies whole in its file.
struct StoredMatrix {
  std::string path;
  std::string name;
  StoredType type = StoredType::kBf16;
  int64_t rows = 0;
  int64_t columns = 0;
  uint64_t offset = 0;  // from the start of the file

  const char* type_name() const;  // as the format spells it
  std::optional<ferry_dtype> dtype() const;
  bool is_fp8() const { return type >= StoredType::kE4m3fn && type <= StoredType::kE5m2; }
};

// Takes FILE:TENSOR, either of which may hold colons; FILE alone if it has just one tensor.
// It reads only the header. With `or_vector`, a tensor of one dimension is one row.
StoredMatrix find_matrix(const std::string& spec, bool or_vector = false);

// The same for the scales of an FP8 matrix. A scalar is [1, 1], and a vector one column.
StoredMatrix find_scales(const std::string& spec);
// Those that its file has, under one of the names that checkpoints use. `option` can name others.
StoredMatrix find_scales_beside(const StoredMatrix& matrix, const char* option);

// Rounds to nearest. A finite value that would become infinite is refused.
Matrix load_matrix(const StoredMatrix& matrix, ferry_dtype dtype);

struct SavedMatrix {
  std::string name;
  ferry_dtype dtype;
  int64_t rows, columns;
  std::string_view bytes;
};

// These write the file atomically. To keep the data aligned, wider types must come first.
void save_matrices(const std::string& path, std::span<const SavedMatrix> matrices);
void save_matrix(const std::string& path, const std::string& name, const Matrix& matrix);

}  // namespace ferry::cli
