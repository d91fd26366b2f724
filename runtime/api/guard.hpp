// What every C entry point uses: no exception leaves, and structs are read and written by size.
#pragma once

#include <ferry/collective.h>

#include <algorithm>
#include <cstddef>
#include <cstring>
#include <exception>
#include <new>
#include <span>
#include <vector>

#include "base/error.hpp"
#include "runtime/ranges/range.hpp"

namespace ferry {

// Keeps the message that ferry_last_error() returns to this thread, and returns `status`.
ferry_status remember_error(ferry_status status, const char* message) noexcept;

template <typename Body>
ferry_status guard(Body&& body) noexcept {
  try {
    body();
    return FERRY_OK;
  } catch (const Error& error) {
    return remember_error(error.status(), error.what());
  } catch (const std::bad_alloc&) {
    return remember_error(FERRY_ERROR_OUT_OF_MEMORY, "out of host memory");
  } catch (const std::system_error& error) {
    return remember_error(FERRY_ERROR_SYSTEM, error.what());
  } catch (const std::exception& error) {
    return remember_error(FERRY_ERROR_INTERNAL, error.what());
  } catch (...) {
    return remember_error(FERRY_ERROR_INTERNAL, "an unknown exception");
  }
}

// The same, within a profiler's range.
template <typename Body>
ferry_status guard(const char* range_name, Body&& body) noexcept {
  const Range range(range_name);
  return guard(body);
}

template <typename T>
T& required(T* pointer, const char* name) {
  if (pointer == nullptr) fail(FERRY_ERROR_INVALID_ARGUMENT, "{} is null", name);
  return *pointer;
}

// A struct's size in the release that introduced it. Specialise this before adding a field to one.
template <typename T>
inline constexpr size_t kFirstSize = sizeof(T);
template <>
inline constexpr size_t kFirstSize<ferry_gemm_args> = offsetof(ferry_gemm_args, tag);
template <>
inline constexpr size_t kFirstSize<ferry_collective_args> = offsetof(ferry_collective_args, tag);
template <>
inline constexpr size_t kFirstSize<ferry_world_info> = offsetof(ferry_world_info, no_peer_access);
template <>
inline constexpr size_t kFirstSize<ferry_plan_info> = offsetof(ferry_plan_info, figures);

// The size that a caller's size-first struct declares.
template <typename T>
size_t declared_size(const T* given, const char* name) {
  constexpr size_t kLargest = 4096;
  const size_t size = required(given, name).size;
  if (size < kFirstSize<T> || size > kLargest) {
    fail(FERRY_ERROR_INVALID_ARGUMENT, "{0}->size is {1}; set it to sizeof(*{0})", name, size);
  }
  return size;
}

// Fields that an older caller lacks read as zero, which is each field's default. Fields that only
// a newer caller has must be zero.
template <typename T>
T read_struct(const T* given, const char* name) {
  const std::span bytes(reinterpret_cast<const char*>(given), declared_size(given, name));
  const size_t known = std::min(bytes.size(), sizeof(T));
  if (std::ranges::any_of(bytes.subspan(known), [](char byte) { return byte != 0; })) {
    fail(FERRY_ERROR_UNSUPPORTED, "{} sets fields that this version of Ferry does not have", name);
  }
  T value{};
  std::memcpy(&value, given, known);
  return value;
}

// The elements of the array are as large as the caller's version of the struct.
template <typename T>
std::vector<T> read_structs(const T* given, size_t count, const char* name) {
  std::vector<T> values(count);
  if (count == 0) return values;
  const size_t stride = declared_size(given, name);
  for (size_t i = 0; i < count; ++i) {
    const auto* element =
        reinterpret_cast<const T*>(reinterpret_cast<const char*>(given) + i * stride);
    if (element->size != stride) {
      fail(FERRY_ERROR_INVALID_ARGUMENT, "{0}[{1}].size is {2}; set it to sizeof(*{0})", name, i,
           element->size);
    }
    values[i] = read_struct(element, name);
  }
  return values;
}

// Null stands for every default.
template <typename T>
T read_optional_struct(const T* given, const char* name) {
  return given != nullptr ? read_struct(given, name) : T{};
}

// Fields that only a newer caller has are set to zero.
template <typename T>
void write_struct(T* out, T value, const char* name) {
  value.size = declared_size(out, name);
  std::memset(out, 0, value.size);
  std::memcpy(out, &value, std::min(value.size, sizeof(T)));
}

}  // namespace ferry
