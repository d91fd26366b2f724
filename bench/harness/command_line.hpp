// What the benchmark programs' command lines share.
#pragma once

#include <fmt/core.h>

#include <CLI/CLI.hpp>

#include "bench/harness/row.hpp"

namespace ferry::bench {

template <typename T>
CLI::Option* add_list(CLI::App& app, const char* name, std::vector<T>& values, const char* help) {
  return app.add_option(name, values, help)->delimiter(',')->type_name("LIST");
}

// Such as 16K,4M.
inline void add_sizes(CLI::App& app, const char* name, std::vector<int64_t>& sizes,
                      const char* help, int64_t least = 1) {
  add_list(app, name, sizes, help)
      ->transform(CLI::AsSizeValue(false).description(""))
      ->check(CLI::Range(least, int64_t{1} << 32).description(""));
}

inline void add_samples(CLI::App& app, Sampling& sampling) {
  app.add_option("--samples", sampling.samples, "Timed runs of each contender [15]")
      ->check(CLI::Range(1, 100'000));
}

// Returns the words that are left for Google Benchmark. Exits after --help, and with status 2 on
// bad usage.
inline std::vector<std::string> parse_own_flags(CLI::App& app, int argc, char** argv) {
  try {
    app.allow_extras();
    app.parse(argc, argv);
  } catch (const CLI::Success& help) {
    std::exit(app.exit(help));
  } catch (const CLI::Error& error) {
    fmt::print(stderr, "{}: {}\n", app.get_name(), error.what());
    std::exit(2);
  }
  return app.remaining();
}

}  // namespace ferry::bench
