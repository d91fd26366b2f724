#include "runtime/world/gemms.hpp"

#include <algorithm>
#include <array>

#include "runtime/plan/choose/gemm_search.hpp"

namespace ferry {
namespace {

struct Needs {
  bool has_kernels, insists, gains_by_search;
};

struct Loaded {
  bool competes = false;
  Fp8Abilities fp8;
  std::array<char, 448> lack{};  // why the rank has no library; empty if it has

  void set_lack(const std::string& text) { text.copy(lack.data(), lack.size() - 1); }
};

}  // namespace

Gemms::Gemms(Bootstrap& bootstrap, Device& device, int rank, std::optional<uint64_t> wish,
             bool may_compete) {
  const DeviceTraits& traits = device.traits();
  const std::vector<Needs> needs = bootstrap.all_gather(
      BootstrapStep::kCreateWorld,
      Needs{!traits.kernels.empty(), wish == 1U, gains_by_search(traits.architecture)});
  choice_.searches_details = std::ranges::all_of(needs, &Needs::gains_by_search);
  choice_.has_kernels = std::ranges::all_of(needs, &Needs::has_kernels);
  const bool wanted = !choice_.has_kernels || std::ranges::any_of(needs, &Needs::insists);

  Loaded mine;
  if (wish == 0U) {
    mine.set_lack(fmt::format("rank {} has the setting vendor_gemm=0", rank));
  } else {
    try {
      vendor_ = device.load_vendor_gemm(!wanted);
      if (!vendor_) mine.set_lack("the world lacks the setting vendor_gemm=1");
    } catch (const Error& error) {
      mine.set_lack(fmt::format("on rank {}, {}", rank, error.what()));
    }
  }
  mine.competes = may_compete && vendor_ && vendor_->competes();
  mine.fp8 = {traits.fp8_types, traits.kernels, vendor_.get()};

  const std::vector<Loaded> all = bootstrap.all_gather(BootstrapStep::kCreateWorld, mine);
  choice_.vendor_competes = std::ranges::all_of(all, &Loaded::competes);
  for (const Loaded& each : all) choice_.fp8.keep_only(each.fp8);
  const auto lacking =
      std::ranges::find_if(all, [](const Loaded& outcome) { return outcome.lack[0] != '\0'; });
  if (lacking == all.end()) return;
  choice_.no_vendor = lacking->lack.data();
  vendor_.reset();
}

}  // namespace ferry
