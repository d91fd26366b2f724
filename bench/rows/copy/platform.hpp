// What the copy rows need from a back end beyond Ferry's API, on its first device. Each is a
// module, so that ferry-bench starts where a vendor's runtime is missing. Failures are thrown.
#pragma once

#include <functional>
#include <memory>
#include <string>

#include "bench/rows/copy/kernels.hpp"

namespace ferry::bench {

class Platform {
 public:
  virtual ~Platform() = default;

  virtual std::string versions() const = 0;
  // The fewest bytes that are worth a workgroup of their own.
  virtual uint64_t grain() const = 0;
  virtual void launch(const Kernel& kernel, int groups, ferry_stream stream) = 0;
  // Microseconds of what `enqueue` gives the stream. A GPU starts only once it has been given all.
  virtual double time(ferry_stream stream, const std::function<void()>& enqueue) = 0;

  // For work that runs beside that.
  virtual ferry_stream side_stream() = 0;
  virtual void launch_aside(const Kernel& kernel, int groups) = 0;
  virtual void finish_aside() = 0;
};

using OpenPlatform = void(std::unique_ptr<Platform>& platform);

}  // namespace ferry::bench

extern "C" FERRY_API ferry::bench::OpenPlatform ferry_bench_open_platform;
