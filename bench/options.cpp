#include "bench/options.hpp"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <span>

#include "base/text.hpp"
#include "bench/harness/command_line.hpp"
#include "runtime/plan/names.hpp"
#include "tools/common/elements.hpp"

namespace ferry::bench {
namespace {

using Names = std::span<const char* const>;

int value_of(Names names, std::string_view name) {
  return static_cast<int>(std::ranges::find(names, name) - names.begin());
}

std::vector<std::string> words(Names names, int first = 0) {
  return {names.begin() + first, names.end()};
}

// The numbers between the separators, each from 1 to FERRY_MAX_DIMENSION; else none.
std::vector<int> numbers_in(std::string_view text, char separator) {
  std::vector<int> numbers;
  for (size_t begin = 0, end = 0; end != std::string_view::npos; begin = end + 1) {
    end = text.find(separator, begin);
    numbers.push_back(parse_number<int>(text.substr(begin, end - begin)).value_or(0));
    if (numbers.back() < 1 || numbers.back() > FERRY_MAX_DIMENSION) return {};
  }
  return numbers;
}

std::string gemm_names(const char* separator, bool with_sums) {
  std::vector<const char*> names;
  for (const Shape& each : every_gemm()) {
    if (with_sums || !each.sums()) names.push_back(each.info().name);
  }
  return fmt::to_string(fmt::join(names, separator));
}

void add_case(std::vector<Case>& cases, const std::string& text) {
  const std::string name = text.substr(0, text.find(':'));
  std::string_view rest = std::string_view(text).substr(std::min(name.size() + 1, text.size()));
  const size_t last = rest.rfind(':');
  const auto named = find_gemm(rest.substr(last + 1));
  if (named) rest = rest.substr(0, last);
  const Shape kind{.gemm = named.value_or(Shape{}.gemm)};
  const std::vector<int> v = numbers_in(rest, ':');
  if (name.empty() || v.size() != 4 || v[0] < 2 || v[0] > FERRY_MAX_RANKS) {
    throw CLI::ValidationError(
        "--case", fmt::format("'{}' is not NAME:RANKS:M:N:K[:{}], with 2 to {} ranks and sizes "
                              "from 1 to {}",
                              text, gemm_names("|", true), FERRY_MAX_RANKS, FERRY_MAX_DIMENSION));
  }
  const auto same = [&](const Case& c) { return c.label == name && c.gemm == kind.gemm; };
  if (std::ranges::any_of(cases, same)) {
    throw CLI::ValidationError("--case", fmt::format("there is already a case named '{}'", name));
  }
  cases.emplace_back(name, v[0], v[1], v[2], v[3], kind.gemm);
}

void set_tile(Variant& variant, const std::string& text) {
  if (text == "0") return;
  const std::vector<int> sides = numbers_in(text, 'x');
  if (sides.size() != 2) throw CLI::ValidationError("--tile", fmt::format("'{}' is not MxN", text));
  variant.tuning.tile_m = sides[0];
  variant.tuning.tile_n = sides[1];
}

void set_multiplier(Variant& variant, const std::string& name) {
  variant.tuning.gemm = value_of(kMultiplierNames, name);
  if (variant.tuning.gemm != FERRY_MULTIPLIER_VENDOR) return;
  variant.settings.insert(0, variant.settings.empty() ? "vendor_gemm=1" : "vendor_gemm=1,");
}

// Replaces each variant with one for every value, unless its mover is among those `spared`.
template <typename T, typename Apply>
void sweep(Variants& variants, const char* name, const std::vector<T>& values, Apply apply,
           std::initializer_list<int> spared = {}) {
  if (values.empty()) return;
  Variants product;
  for (const Variant& variant : variants) {
    if (std::ranges::count(spared, variant.tuning.mover) != 0) {
      product.push_back(variant);
      continue;
    }
    for (const T& value : values) {
      product.push_back(variant);
      product.back().suffix += fmt::format("/{}:{}", name, value);
      apply(product.back(), value);
    }
  }
  variants = std::move(product);
}

auto set_named(int32_t ferry_tuning::*field, Names names) {
  return [=](Variant& v, const std::string& name) { v.tuning.*field = value_of(names, name); };
}

struct Sweeps {
  std::vector<std::string> settings, movers, issuers, multipliers, forms, tiles;
  std::vector<int64_t> chunk_bytes;
  std::vector<int> mover_units, queues, k_slices, groups;

  // Of everything but the form.
  Variants variants() const {
    Variants all{Variant{}};
    sweep(all, "settings", settings, [](Variant& v, const auto& x) { v.settings = x; });
    sweep(all, "mover", movers, set_named(&ferry_tuning::mover, kMoverNames));
    sweep(all, "issuer", issuers, set_named(&ferry_tuning::issuer, kIssuerNames),
          {FERRY_MOVER_CU, FERRY_MOVER_LOAD});
    sweep(all, "units", mover_units, [](Variant& v, int x) { v.tuning.mover_units = x; },
          {FERRY_MOVER_ENGINE, FERRY_MOVER_LOAD});
    sweep(all, "queues", queues, [](Variant& v, int x) { v.tuning.queues = x; },
          {FERRY_MOVER_LOAD});
    sweep(all, "gemm", multipliers, set_multiplier, {FERRY_MOVER_LOAD});
    sweep(all, "tile", tiles, set_tile);
    sweep(all, "chunk", chunk_bytes, [](Variant& v, auto x) { v.tuning.chunk_bytes = x; },
          {FERRY_MOVER_LOAD});
    sweep(all, "slices", k_slices, [](Variant& v, int x) { v.tuning.k_slices = x; },
          {FERRY_MOVER_LOAD});
    sweep(all, "group", groups, [](Variant& v, int x) { v.tuning.group_m = x; });
    return all;
  }
};

void set_variants(Options& options, Sweeps sweeps) {
  options.variants = options.all_reduces = options.every_form = sweeps.variants();
  const auto set_form = set_named(&ferry_tuning::form, kFormNames);
  sweep(options.all_reduces, "form", sweeps.forms, set_form);
  sweep(options.every_form, "form", sweeps.forms.empty() ? words(kFormNames) : sweeps.forms,
        set_form);
  std::erase_if(sweeps.forms, [](const std::string& form) {
    return value_of(kFormNames, form) > FERRY_FORM_TWO_STAGE;
  });
  for (const Shape& each : every_gemm()) {
    Sweeps own = sweeps;
    if (!each.moves_a()) own.k_slices.clear();
    Variants& as_given = options.linked.emplace_back(own.variants());
    if (own.movers.empty()) {
      own.movers = words(kMoverNames, FERRY_MOVER_ENGINE);
      if (own.issuers.empty()) own.issuers = words(kIssuerNames, FERRY_ISSUER_HOST);
    }
    Variants& fused = options.fused.emplace_back(own.variants());
    if (each.sums() && each.replicated()) {
      sweep(fused, "form", own.forms, set_form);
      sweep(as_given, "form", own.forms, set_form);
    }
    options.passive.push_back(each.replicated() ? fused : as_given);
  }
  if (!sweeps.settings.empty()) options.copy_settings = sweeps.settings.front();
}

}  // namespace

Options parse_options(int argc, char** argv) {
  Options options{.cases = link_cases()};
  Sweeps sweeps;
  std::vector<std::string> cases;
  std::string dtype(kDtypeNames[options.dtype]);

  CLI::App app("Measures Ferry's operations on one machine, and checks their results.",
               "ferry-bench");
  app.footer(fmt::format(
      "Lists are separated by commas, and every combination gets a row. 0, or auto among words, "
      "leaves the choice to Ferry.\n"
      "Google Benchmark's flags apply too, such as --benchmark_filter=REGEX and "
      "--benchmark_out=FILE.\n\n"
      "Rows on any back end:\n"
      "  {}\n"
      "                               a small fused GEMM with passive peers\n"
      "  copy/                        engines against compute units, with a passive peer\n"
      "  peer-copy/                   the same between two GPUs\n"
      "  fused/                       each fused GEMM by each mover, among thread ranks\n"
      "  collective/                  each collective at each size, among thread ranks\n"
      "  decode/                      a 28 KiB all-reduce among 8 thread ranks, and with a norm\n"
      "Rows on a Hopper GPU, with passive peers:\n"
      "  link/                        fused GEMMs, against their floors and their peers\n"
      "  node/                        the same, in a simulation of a node's faster links\n"
      "  alone/                       a call in a world of one rank, against cuBLAS\n"
      "  call/                        what an eager call and its planning cost the CPU\n"
      "  gather/                      all-gather, against bare copies and beside cuBLAS\n"
      "  round-trip/                  from a kernel through a copy, against bare driver calls\n"
      "  global-reduce/               the reduction across workgroups, against its fenced form\n"
      "Rows on a Hopper GPU, among thread ranks:\n"
      "  late/                        what a rank that is 200 us late costs the others",
      gemm_names(", ", false)));
  app.add_option("--backend", options.backend,
                 "Back end of the rows that run on any [the first that works]")
      ->check(CLI::IsMember({"auto", "host", "cuda", "rocm"}));
  add_samples(app, options.sampling);
  app.add_option("--seconds", options.sampling.seconds,
                 "A row that has run for this long stops at 3 samples or more [0.6]")
      ->check(CLI::Range(0.0, 3600.0));
  app.add_option("--timeout-ms", options.timeout_ms, "For each of Ferry's waits [3000]")
      ->check(CLI::Range(1, 3'600'000));
  app.add_option("--case", cases, "Add a case to link/ and node/")
      ->type_name("NAME:RANKS:M:N:K[:OP]");
  add_list(app, "--seed", options.seeds, "Seeds of their fresh and small cases [1]");
  app.add_option("--fresh", options.fresh_cases, "Fresh cases of each seed and operation [24]")
      ->check(CLI::Range(1, 240));
  app.add_option("--links", options.node_links, "Links that node/ simulates [7]")
      ->check(CLI::Range(2, FERRY_MAX_RANKS));
  app.add_flag("--halves", options.halves, "Also time Ferry's transfer and GEMM alone in those");
  app.add_option("--torch", options.torch_script,
                 "Let PyTorch contend in link/, node/ and alone/fp8-*; give bench/torch_peer.py")
      ->check(CLI::ExistingFile.description(""))
      ->type_name("FILE");
  add_sizes(app, "--copy-bytes", options.copy_bytes, "Sizes of the copy rows [4K,16K,...,1G]",
            4096);
  add_list(app, "--ranks", options.ranks, "Ranks of the fused and collective rows [4]")
      ->check(CLI::Range(1, FERRY_MAX_RANKS));
  app.add_option("--fused-size", options.fused_size,
                 "M, N and K of the fused rows [4096; 512 on host]")
      ->check(CLI::Range(1, 32768));
  add_sizes(app, "--bytes", options.bytes, "The collectives' whole vectors [2K,16K,128K,1M,8M]");
  app.add_option("--dtype", dtype, "Their type [bf16]")->check(CLI::IsMember(words(kDtypeNames)));
  add_sizes(app, "--shard-bytes", options.shard_bytes, "Shards of the gather rows [8M,32M]");
  app.add_option("--settings", sweeps.settings,
                 "World settings to sweep, such as queues=2; one word each");
  add_list(app, "--mover", sweeps.movers, "Movers to sweep [all in fused/, ag-gemm-k and gemm-ag]")
      ->check(CLI::IsMember(words(kMoverNames)));
  add_list(app, "--issuer", sweeps.issuers, "Issuers to sweep, of the engine mover")
      ->check(CLI::IsMember(words(kIssuerNames)));
  add_list(app, "--mover-units", sweeps.mover_units,
           "Copying workgroups to sweep, of the cu mover");
  add_list(app, "--queues", sweeps.queues, "Queues of a rank to sweep");
  add_list(app, "--gemm", sweeps.multipliers, "Whose GEMMs to sweep")
      ->check(CLI::IsMember(words(kMultiplierNames)));
  add_list(app, "--form", sweeps.forms,
           "Forms of an all-reduce, fused or not, to sweep [all for decode]")
      ->check(CLI::IsMember(words(kFormNames)));
  add_sizes(app, "--chunk-bytes", sweeps.chunk_bytes, "Chunk sizes to sweep, such as 0,4M,16M", 0);
  add_list(app, "--k-slices", sweeps.k_slices, "Slices of the last rows to sweep");
  add_list(app, "--tile", sweeps.tiles, "Tiles to sweep, such as 0,128x256");
  add_list(app, "--group", sweeps.groups, "Rows of tiles walked together, to sweep");
  app.callback([&] {
    for (const std::string& text : cases) add_case(options.cases, text);
    set_variants(options, sweeps);
    std::ranges::sort(options.seeds);
    options.seeds.erase(std::ranges::unique(options.seeds).begin(), options.seeds.end());
    if (std::ranges::any_of(options.copy_bytes, [](int64_t size) { return size % 4096 != 0; })) {
      throw CLI::ValidationError("--copy-bytes", "each size must be a multiple of 4K");
    }
    std::ranges::sort(options.copy_bytes);
    const auto repeats = std::ranges::unique(options.copy_bytes);
    options.copy_bytes.erase(repeats.begin(), repeats.end());
  });
  start_benchmark(argv[0], parse_own_flags(app, argc, argv));
  options.dtype = static_cast<ferry_dtype>(value_of(kDtypeNames, dtype));
  if (options.backend == "auto") options.backend.clear();
  return options;
}

}  // namespace ferry::bench
