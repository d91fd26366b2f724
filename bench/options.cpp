#include "bench/options.hpp"

#include <benchmark/benchmark.h>
#include <fmt/core.h>

#include <CLI/CLI.hpp>
#include <charconv>

namespace ferry::bench {
namespace {

// Tensor-parallel layers of published models.
std::vector<Case> built_in_cases() {
  return {
      {"llama-405b-up", 8, 8192, 106496, 16384}, {"llama-405b-up-short", 8, 1024, 106496, 16384},
      {"llama-70b-up", 8, 8192, 57344, 8192},    {"llama-70b-qkv", 8, 8192, 10240, 8192},
      {"gpt3-up", 8, 4096, 49152, 12288},        {"llama-70b-up-tp4", 4, 2048, 57344, 8192},
      {"llama-8b-up-tp2", 2, 4096, 28672, 4096}, {"llama-70b-qkv-tp2", 2, 8192, 10240, 8192}};
}

// The numbers between the separators, each from 1 to FERRY_MAX_DIMENSION; else none.
std::vector<int> numbers_in(std::string_view text, char separator) {
  std::vector<int> numbers;
  const char* const end = text.data() + text.size();
  for (const char* at = text.data();; ++at) {
    int number = 0;
    at = std::from_chars(at, end, number).ptr;
    if (number < 1 || number > FERRY_MAX_DIMENSION) return {};
    numbers.push_back(number);
    if (at == end) return numbers;
    if (*at != separator) return {};
  }
}

void add_case(std::vector<Case>& cases, const std::string& text) {
  const std::string name = text.substr(0, text.find(':'));
  const std::vector<int> v = numbers_in(text.substr(std::min(name.size() + 1, text.size())), ':');
  if (name.empty() || v.size() != 4 || v[0] < 2 || v[0] > FERRY_MAX_RANKS) {
    throw CLI::ValidationError(
        "--case",
        fmt::format("'{}' is not NAME:RANKS:M:N:K, with 2 to {} ranks and sizes from 1 to {}", text,
                    FERRY_MAX_RANKS, FERRY_MAX_DIMENSION));
  }
  if (std::ranges::find(cases, name, &Case::name) != cases.end()) {
    throw CLI::ValidationError("--case", fmt::format("there is already a case named '{}'", name));
  }
  cases.push_back({name, v[0], v[1], v[2], v[3]});
}

void set_tile(Variant& variant, const std::string& text) {
  if (text == "0") return;
  const std::vector<int> sides = numbers_in(text, 'x');
  if (sides.size() != 2) throw CLI::ValidationError("--tile", fmt::format("'{}' is not MxN", text));
  variant.tuning.tile_m = sides[0];
  variant.tuning.tile_n = sides[1];
}

// Replaces each variant with one for every value.
template <typename T, typename Apply>
void sweep(std::vector<Variant>& variants, const char* name, const std::vector<T>& values,
           Apply apply) {
  if (values.empty()) return;
  std::vector<Variant> product;
  for (const Variant& variant : variants) {
    for (const T& value : values) {
      product.push_back(variant);
      product.back().suffix += fmt::format("/{}:{}", name, value);
      apply(product.back(), value);
    }
  }
  variants = std::move(product);
}

}  // namespace

Options parse_options(int argc, char** argv) {
  Options options{built_in_cases(), {Variant{}}};
  std::vector<std::string> cases, settings, tiles;
  std::vector<int64_t> chunk_bytes;
  std::vector<int> k_slices, groups;

  CLI::App app("Measures AG-GEMM on one device whose peers are passive heaps in host memory.",
               "ferry-bench");
  app.allow_extras();
  app.footer(
      "Lists are separated by commas, 0 leaves the choice to Ferry, and every combination gets a "
      "row.\n"
      "Google Benchmark's flags apply too, such as --benchmark_filter=REGEX and "
      "--benchmark_out=FILE.");
  app.add_option("--backend", options.backend,
                 "Back end of the ag-gemm rows [the first that works]")
      ->check(CLI::IsMember({"auto", "host", "cuda", "rocm"}));
  app.add_option("--samples", options.samples, "Timed runs of each contender [15]")
      ->check(CLI::Range(1, 100'000));
  app.add_option("--case", cases, "Add a link case")->type_name("NAME:RANKS:M:N:K");
  app.add_option("--settings", settings,
                 "World settings to sweep, such as queues=2; one word each");
  app.add_option("--chunk-bytes", chunk_bytes, "Chunk sizes to sweep, such as 0,4M,16M")
      ->delimiter(',')
      ->transform(CLI::AsSizeValue(false).description(""))
      ->type_name("LIST");
  app.add_option("--k-slices", k_slices, "Slices of the last rows to sweep")
      ->delimiter(',')
      ->type_name("LIST");
  app.add_option("--tile", tiles, "Tiles to sweep, such as 0,128x256")
      ->delimiter(',')
      ->type_name("LIST");
  app.add_option("--group", groups, "Rows of tiles walked together, to sweep")
      ->delimiter(',')
      ->type_name("LIST");
  try {
    app.parse(argc, argv);
    for (const std::string& text : cases) add_case(options.cases, text);
    std::vector<Variant>& variants = options.variants;
    sweep(variants, "settings", settings, [](Variant& v, const auto& x) { v.settings = x; });
    sweep(variants, "tile", tiles, set_tile);
    sweep(variants, "chunk", chunk_bytes, [](Variant& v, auto x) { v.tuning.chunk_bytes = x; });
    sweep(variants, "slices", k_slices, [](Variant& v, int x) { v.tuning.k_slices = x; });
    sweep(variants, "group", groups, [](Variant& v, int x) { v.tuning.group_m = x; });
  } catch (const CLI::Success& help) {
    std::exit(app.exit(help));
  } catch (const CLI::Error& error) {
    fmt::print(stderr, "ferry-bench: {}\n", error.what());
    std::exit(2);
  }
  if (options.backend == "auto") options.backend.clear();

  std::vector<std::string> rest = app.remaining();
  std::vector<char*> words{argv[0]};
  for (std::string& word : rest) words.push_back(word.data());
  int count = static_cast<int>(words.size());
  words.push_back(nullptr);
  benchmark::Initialize(&count, words.data());
  if (benchmark::ReportUnrecognizedArguments(count, words.data())) std::exit(2);
  return options;
}

}  // namespace ferry::bench
