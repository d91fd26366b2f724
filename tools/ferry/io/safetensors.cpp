// A file is the header's size in 8 little-endian bytes, the header in JSON, and the tensors' data.
#include "tools/ferry/io/safetensors.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <array>
#include <bit>
#include <cmath>
#include <cstring>
#include <filesystem>
#include <fstream>
#include <nlohmann/json.hpp>

#include "base/json_fields.hpp"
#include "tools/common/elements.hpp"
#include "tools/common/failure.hpp"
#include "tools/ferry/io/atomic_file.hpp"

namespace ferry::cli {
namespace {

static_assert(std::endian::native == std::endian::little);

namespace fs = std::filesystem;
using nlohmann::json;
using namespace std::string_view_literals;

constexpr uint64_t kMostHeaderBytes = 100'000'000;  // the format's own limit
constexpr size_t kListedNames = 8;

struct TypeTraits {
  const char* name;
  uint64_t bytes;
};
// In the order of StoredType.
constexpr std::array<TypeTraits, 8> kTypes = {{{"BF16", 2},
                                               {"F16", 2},
                                               {"F32", 4},
                                               {"F64", 8},
                                               {"F8_E4M3", 1},
                                               {"F8_E4M3FNUZ", 1},
                                               {"F8_E5M2", 1},
                                               {"F8_E8M0", 1}}};

const TypeTraits& traits_of(StoredType type) { return kTypes.at(static_cast<size_t>(type)); }

class InputFile {
 public:
  explicit InputFile(const std::string& path) : path_(path) {
    std::error_code error;
    const fs::file_status status = fs::status(path, error);
    if (error) fail_usage("cannot read '{}': {}", path, error.message());
    if (fs::is_directory(status)) fail_usage("'{}' is a folder; name a safetensors file", path);
    if (!fs::is_regular_file(status)) fail_usage("'{}' is not a regular file", path);
    stream_.open(path, std::ios::binary);
    if (!stream_) fail_usage("cannot read '{}': {}", path, std::strerror(errno));
    size_ = fs::file_size(path);
  }

  uint64_t size() const { return size_; }

  std::string read(uint64_t offset, uint64_t count) {
    std::string bytes(count, '\0');
    if (!stream_.seekg(offset).read(bytes.data(), count)) {
      fail_usage("cannot read {} bytes at offset {} of '{}'", count, offset, path_);
    }
    return bytes;
  }

 private:
  std::string path_;
  std::ifstream stream_;
  uint64_t size_ = 0;
};

template <typename T>
T value_at(std::string_view bytes, size_t index) {
  T value;
  std::memcpy(&value, bytes.data() + index * sizeof value, sizeof value);
  return value;
}

// Names what people have in place of a safetensors file.
void refuse_other_formats(const std::string& path, std::string_view start) {
  constexpr std::array<std::pair<std::string_view, std::string_view>, 14> kSignatures = {{
      {"version https://git-lfs", "a Git LFS pointer; fetch the real file with git lfs pull"},
      {"/annex/", "a git-annex pointer; fetch the real file with git annex get"},
      {"PK\3\4", "a zip archive, such as a PyTorch pickle checkpoint or an .npz; convert it"},
      {"\x80\2", "a Python pickle; convert it"},
      {"\x80\3", "a Python pickle; convert it"},
      {"\x80\4", "a Python pickle; convert it"},
      {"\x80\5", "a Python pickle; convert it"},
      {"\x93NUMPY", "a NumPy .npy file; convert it"},
      {"GGUF", "a GGUF file; convert it"},
      {"\x89HDF", "an HDF5 file; convert it"},
      {"\x1f\x8b", "compressed with gzip; unpack it"},
      {"\x28\xb5\x2f\xfd", "compressed with zstd; unpack it"},
      {"<", "a web page; download the file itself"},
      {"{", "JSON; if it is a checkpoint's index, name the shard that it gives for the tensor"},
  }};
  // A header's size may start with any of these bytes, but its upper half is zero.
  const bool sized = start.size() > 8 && start.substr(4, 4) == "\0\0\0\0"sv &&
                     "{ \t\r\n"sv.find(start[8]) != std::string_view::npos;
  if (sized) return;
  for (const auto& [signature, what] : kSignatures) {
    if (start.starts_with(signature)) fail_usage("'{}' is not safetensors but {}", path, what);
  }
}

bool is_list_of_counts(const json& entry, const char* key) {
  const auto list = entry.find(key);
  return list != entry.end() && list->is_array() &&
         std::all_of(list->begin(), list->end(),
                     [](const json& item) { return item.is_number_unsigned(); });
}

struct Header {
  json tensors;  // each is well formed, and lies within the file
  uint64_t data_offset;
};

Header read_header(const std::string& path) {
  InputFile file(path);
  if (file.size() == 0) fail_usage("'{}' is empty", path);
  const std::string start = file.read(0, std::min<uint64_t>(file.size(), 32));
  refuse_other_formats(path, start);
  if (start.size() < 8) fail_usage("'{}' is cut short: it has only {} bytes", path, start.size());
  const auto header_bytes = value_at<uint64_t>(start, 0);
  if (header_bytes > kMostHeaderBytes) {
    fail_usage(
        "'{}' is damaged or not safetensors: its header claims {} bytes, and the limit is {}", path,
        header_bytes, kMostHeaderBytes);
  }
  if (8 + header_bytes > file.size()) {
    fail_usage("'{}' is cut short: its header claims {} bytes, and the whole file has {}", path,
               header_bytes, file.size());
  }

  const std::string text = file.read(8, header_bytes);
  Header header{json(), 8 + header_bytes};
  try {
    header.tensors = parse_json(text.substr(0, text.find('\0')));  // zeros may pad it
    if (!header.tensors.is_object()) fail_usage("it is no object");
  } catch (const Error& error) {
    fail_usage("'{}' is damaged or not safetensors: its header is not a JSON table of tensors ({})",
               path, error.what());
  }
  header.tensors.erase("__metadata__");

  uint64_t data_bytes = 0;
  for (const auto& [name, entry] : header.tensors.items()) {
    if (!entry.contains("dtype") || !entry["dtype"].is_string() ||
        !is_list_of_counts(entry, "shape") || !is_list_of_counts(entry, "data_offsets") ||
        entry["data_offsets"].size() != 2 || entry["data_offsets"][0] > entry["data_offsets"][1]) {
      fail_usage("'{}' is damaged: tensor '{}' has no valid dtype, shape and data_offsets", path,
                 name);
    }
    data_bytes = std::max(data_bytes, entry["data_offsets"][1].get<uint64_t>());
  }
  if (data_bytes > file.size() - header.data_offset) {
    fail_usage("'{}' is cut short: its tensors take {} bytes, and only {} follow the header", path,
               data_bytes, file.size() - header.data_offset);
  }
  return header;
}

// Matrices come first, and among them those that share most of `wanted`, from either end.
std::string list_tensors(const json& tensors, const std::string& wanted) {
  if (tensors.empty()) return "it holds none";
  std::vector<std::pair<int64_t, std::string>> ranked;
  for (const auto& [name, entry] : tensors.items()) {
    const auto front = std::ranges::mismatch(name, wanted).in1 - name.begin();
    const auto back =
        std::mismatch(name.rbegin(), name.rend(), wanted.rbegin(), wanted.rend()).first -
        name.rbegin();
    int64_t likeness = name.find(wanted) == std::string::npos ? front + back : wanted.size();
    if (entry["shape"].size() != 2) likeness = -1;
    ranked.emplace_back(-likeness, name);
  }
  std::ranges::sort(ranked);

  std::vector<std::string> shown;
  for (size_t i = 0; i < std::min(ranked.size(), kListedNames); ++i) {
    const std::string& name = ranked[i].second;
    shown.push_back(fmt::format("{:.200} {:.60}", name, tensors[name]["shape"].dump()));
  }
  const size_t rest = ranked.size() - shown.size();
  return fmt::format("it holds {}{}", fmt::join(shown, ", "),
                     rest > 0 ? fmt::format(" and {} more", rest) : "");
}

// The file is the longest start of `spec` that exists; failing that, all before the last colon.
size_t path_length(const std::string& spec) {
  std::error_code error;
  for (size_t end = spec.size(); end != std::string::npos && end > 0;
       end = spec.rfind(':', end - 1)) {
    if (fs::is_regular_file(spec.substr(0, end), error)) return end;
  }
  return std::min(spec.rfind(':'), spec.size());
}

double stored_value(StoredType type, std::string_view bytes, size_t index) {
  if (type == StoredType::kF64) return value_at<double>(bytes, index);
  if (type == StoredType::kE8m0) {
    const auto exponent = value_at<uint8_t>(bytes, index);
    return exponent == UINT8_MAX ? NAN : std::ldexp(1.0, exponent - 127);
  }
  return read_element(static_cast<ferry_dtype>(type), &bytes[index * traits_of(type).bytes]);
}

enum class Role { kMatrix, kMatrixOrRow, kScales };

StoredMatrix describe_tensor(const std::string& path, const Header& header, const std::string& name,
                             Role role) {
  const json& entry = header.tensors[name];
  const std::string what = fmt::format("tensor '{}' of '{}'", name, path);
  const auto type_name = entry["dtype"].get<std::string>();
  const auto* type = std::ranges::find(kTypes, type_name, &TypeTraits::name);
  const bool scales = role == Role::kScales;
  const bool only_scales = type_name == "F8_E8M0",
             never_scales = type_name.starts_with("F8") && !only_scales;
  if (type == kTypes.end() || (scales ? never_scales : only_scales)) {
    fail_usage("{} has type {}; it must be BF16, F16, F32, F64{}", what, type_name,
               scales ? " or F8_E8M0" : ", F8_E4M3, F8_E4M3FNUZ or F8_E5M2");
  }
  auto shape = entry["shape"].get<std::vector<uint64_t>>();
  if (role == Role::kMatrixOrRow && shape.size() == 1) shape.insert(shape.begin(), 1);
  if (scales && shape.size() < 2) shape.resize(2, 1);
  // Some tools give each block two dimensions of its own.
  if (scales && shape.size() == 4 && shape[1] == 1 && shape[3] == 1) shape = {shape[0], shape[2]};
  if (shape.size() != 2 || std::ranges::min(shape) == 0 ||
      std::ranges::max(shape) > FERRY_MAX_DIMENSION) {
    fail_usage("{} has shape [{}]; it must be a matrix, with two dimensions from 1 to {}", what,
               fmt::join(shape, ", "), FERRY_MAX_DIMENSION);
  }
  const auto [begin, end] = entry["data_offsets"].get<std::array<uint64_t, 2>>();
  const uint64_t bytes = shape[0] * shape[1] * type->bytes;
  if (end - begin != bytes) {
    fail_usage("{} is damaged: its shape and type take {} bytes, and its data_offsets give {}",
               what, bytes, end - begin);
  }
  return {path,
          name,
          static_cast<StoredType>(type - kTypes.begin()),
          static_cast<int64_t>(shape[0]),
          static_cast<int64_t>(shape[1]),
          header.data_offset + begin};
}

StoredMatrix find_tensor(const std::string& spec, Role role) {
  const size_t length = path_length(spec);
  const std::string path = spec.substr(0, length);
  std::string name = spec.substr(std::min(length + 1, spec.size()));
  const Header header = read_header(path);
  const json& tensors = header.tensors;
  if (name.empty() && tensors.size() == 1) name = tensors.begin().key();
  if (!tensors.contains(name)) {
    const std::string list = list_tensors(tensors, name);
    if (name.empty()) fail_usage("name a tensor of '{}', as FILE:TENSOR; {}", path, list);
    fail_usage("'{}' has no tensor '{}'; {}", path, name, list);
  }
  return describe_tensor(path, header, name, role);
}

}  // namespace

const char* StoredMatrix::type_name() const { return traits_of(type).name; }

std::optional<ferry_dtype> StoredMatrix::dtype() const {
  if (type == StoredType::kF64 || type == StoredType::kE8m0) return std::nullopt;
  return static_cast<ferry_dtype>(type);
}

StoredMatrix find_matrix(const std::string& spec, bool or_vector) {
  return find_tensor(spec, or_vector ? Role::kMatrixOrRow : Role::kMatrix);
}

StoredMatrix find_scales(const std::string& spec) { return find_tensor(spec, Role::kScales); }

// All of these multiply the FP8 values, whatever "inv" suggests.
StoredMatrix find_scales_beside(const StoredMatrix& matrix, const char* option) {
  constexpr std::string_view kWeight = "weight";
  std::vector names{matrix.name + "_scale_inv", matrix.name + "_scale"};
  if (matrix.name.ends_with(kWeight)) {
    const std::string layer = matrix.name.substr(0, matrix.name.size() - kWeight.size());
    names.insert(names.end(), {layer + "scale", layer + "scale_weight"});
  }
  const Header header = read_header(matrix.path);
  std::vector<std::string> found = names;
  std::erase_if(found, [&](const std::string& name) { return !header.tensors.contains(name); });
  if (found.size() == 1) return describe_tensor(matrix.path, header, found[0], Role::kScales);
  fail_usage(
      "tensor '{}' is {}, and '{}' has {} '{}'; give its scales as {} FILE:TENSOR, or as a number",
      matrix.name, matrix.type_name(), matrix.path, found.empty() ? "none of" : "each of",
      fmt::join(found.empty() ? names : found, "', '"), option);
}

Matrix load_matrix(const StoredMatrix& matrix, ferry_dtype dtype) {
  constexpr int64_t kBlock = 1 << 18;
  InputFile file(matrix.path);
  const uint64_t width = traits_of(matrix.type).bytes;
  Elements values(dtype, matrix.rows * matrix.columns);
  for (int64_t first = 0; first < values.size(); first += kBlock) {
    const int64_t count = std::min(kBlock, values.size() - first);
    const std::string bytes = file.read(matrix.offset + first * width, count * width);
    if (matrix.dtype() == dtype) {
      std::memcpy(values.at(first), bytes.data(), bytes.size());
      continue;
    }
    for (int64_t i = first; i < first + count; ++i) {
      const double value = stored_value(matrix.type, bytes, i - first);
      values.set(i, value);
      if (std::isinf(values.get(i)) && std::isfinite(value)) {
        fail_usage("element [{}, {}] of tensor '{}' of '{}' is {:g}, too large for {}{}",
                   i / matrix.columns, i % matrix.columns, matrix.name, matrix.path, value,
                   dtype_name(dtype), dtype == FERRY_F16 ? "; try --dtype bf16" : "");
      }
    }
  }
  return {matrix.rows, matrix.columns, std::move(values)};
}

void save_matrices(const std::string& path, std::span<const SavedMatrix> matrices) {
  json tensors;
  std::vector<std::string_view> parts(2);
  for (size_t end = 0; const auto& [name, dtype, rows, columns, bytes] : matrices) {
    const size_t begin = std::exchange(end, end + bytes.size());
    tensors[name] = {{"dtype", kTypes.at(dtype).name},
                     {"shape", {rows, columns}},
                     {"data_offsets", {begin, end}}};
    parts.push_back(bytes);
  }
  std::string header = tensors.dump();
  header.resize((header.size() + 7) / 8 * 8, ' ');  // aligns the data
  const auto size = std::bit_cast<std::array<char, 8>>(uint64_t{header.size()});
  parts[0] = {size.data(), size.size()};
  parts[1] = header;
  write_file(path, parts);
}

void save_matrix(const std::string& path, const std::string& name, const Matrix& matrix) {
  const Elements& values = matrix.values;
  const SavedMatrix saved{name, values.dtype(), matrix.rows, matrix.columns, values.bytes()};
  save_matrices(path, {&saved, 1});
}

}  // namespace ferry::cli
