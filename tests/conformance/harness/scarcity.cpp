#include "tests/conformance/harness/scarcity.hpp"

#include <dlfcn.h>

#include <cstring>
#include <new>
#include <utility>

#include "tests/conformance/harness/scenario.hpp"

// Clang links its sanitizers' operator new into the program itself.
#if defined(__has_feature) && defined(__clang__)
#if __has_feature(address_sanitizer) || __has_feature(thread_sanitizer)
#define FERRY_NEW_IS_TAKEN
#endif
#endif

#ifdef FERRY_NEW_IS_TAKEN

bool ferry::conformance::run_short_of_memory(int, const std::function<void()>&) {
  skip("Clang's sanitizers leave no way to make an allocation fail");
}

#else

namespace {

constexpr int kUnlimited = -1;
thread_local int allowance = kUnlimited;

// Vendors' libraries are not written to survive it.
bool is_in_ferry(const void* code) {
  Dl_info object{};
  return dladdr(code, &object) != 0 && std::strstr(object.dli_fname, "libferry") != nullptr;
}

}  // namespace

// The memory comes from the operator that this one hides, so that one's delete frees it.
// NOLINTNEXTLINE(misc-new-delete-overloads,cert-dcl54-cpp)
__attribute__((visibility("default"), noinline)) void* operator new(size_t bytes) {
  static const auto kNext = reinterpret_cast<void* (*)(size_t)>(dlsym(RTLD_NEXT, "_Znwm"));
  const bool counts = allowance != kUnlimited && is_in_ferry(__builtin_return_address(0));
  if (counts && std::exchange(allowance, allowance - 1) == 0) throw std::bad_alloc();
  return kNext(bytes);
}

bool ferry::conformance::run_short_of_memory(int granted, const std::function<void()>& work) {
  allowance = granted;
  work();
  return std::exchange(allowance, kUnlimited) == kUnlimited;
}

#endif
