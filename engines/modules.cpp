#include "engines/modules.hpp"

#include <dlfcn.h>

#include <filesystem>

#include "base/error.hpp"
#include "engines/build_id.hpp"

namespace ferry {
namespace {

// Found at load time, since the path may be relative to a directory that the program later leaves.
std::filesystem::path find_library_directory() noexcept {
  static constexpr char kAnchor = 0;
  Dl_info library{};
  dladdr(&kAnchor, &library);
  std::error_code ignored;
  return std::filesystem::canonical(library.dli_fname, ignored).parent_path();
}
const std::filesystem::path kLibraryDirectory = find_library_directory();

}  // namespace

// A module is never unloaded: vendor runtimes do not survive that.
const void* load_module(std::string_view name, const char* symbol) {
  const std::filesystem::path path = kLibraryDirectory / fmt::format("libferry-{}.so", name);
  if (!std::filesystem::exists(path)) {
    fail(FERRY_ERROR_UNSUPPORTED, "it was not built; there is no {}", path.string());
  }
  void* module = dlopen(path.c_str(), RTLD_NOW | RTLD_LOCAL);
  if (module == nullptr) {
    fail(FERRY_ERROR_UNSUPPORTED, "it lacks its driver or runtime: {}", dlerror());
  }
  const auto* build_id = static_cast<const char* const*>(dlsym(module, symbol));
  if (build_id == nullptr || std::string_view(*build_id) != FERRY_BUILD_ID) {
    fail(FERRY_ERROR_UNSUPPORTED, "{} is from another build of Ferry; rebuild or remove it",
         path.string());
  }
  return static_cast<const void*>(build_id);
}

}  // namespace ferry
