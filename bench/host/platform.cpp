// On the host a workgroup is a thread, and a launch returns when it is done.
#include "bench/rows/copy/platform.hpp"

#include <chrono>
#include <thread>
#include <vector>

namespace ferry::bench {
namespace {

class HostPlatform final : public Platform {
 public:
  std::string versions() const override { return ""; }
  uint64_t grain() const override { return 1 << 20; }

  void launch(const Kernel& kernel, int groups, ferry_stream /*stream*/) override {
    const auto run = [&](int group) {
      std::visit([&](const auto& body) { body({0, 1, group, groups}); }, kernel);
    };
    std::vector<std::jthread> others(groups - 1);
    for (int group = 1; group < groups; ++group) others[group - 1] = std::jthread(run, group);
    run(0);
  }

  double time(ferry_stream /*stream*/, const std::function<void()>& enqueue) override {
    const auto start = std::chrono::steady_clock::now();
    enqueue();
    const auto elapsed = std::chrono::steady_clock::now() - start;
    return std::chrono::duration<double, std::micro>(elapsed).count();
  }

  ferry_stream side_stream() override { return nullptr; }
  void launch_aside(const Kernel& kernel, int groups) override {
    aside_ = std::jthread([this, kernel, groups] { launch(kernel, groups, nullptr); });
  }
  void finish_aside() override { aside_ = {}; }

 private:
  std::jthread aside_;
};

}  // namespace
}  // namespace ferry::bench

void ferry_bench_open_platform(std::unique_ptr<ferry::bench::Platform>& platform) {
  platform = std::make_unique<ferry::bench::HostPlatform>();
}
