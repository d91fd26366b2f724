// Shapes are of tensor-parallel layers of published models. An "up" layer includes its gate, where
// the model has one.
#include "bench/harness/case.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <array>
#include <random>

namespace ferry::bench {
namespace {

struct Model {
  const char* name;
  int64_t hidden, inner;
  int64_t queries, keys;  // heads times their width
  bool gated = true;
};

constexpr std::array kModels = std::to_array<Model>({
    {"llama-2-7b", 4096, 11008, 4096, 4096},
    {"llama-2-13b", 5120, 13824, 5120, 5120},
    {"llama-33b", 6656, 17920, 6656, 6656},
    {"llama-65b", 8192, 22016, 8192, 8192},
    {"llama-3b", 3072, 8192, 3072, 1024},
    {"llama-8b", 4096, 14336, 4096, 1024},
    {"llama-70b", 8192, 28672, 8192, 1024},
    {"llama-405b", 16384, 53248, 16384, 1024},
    {"qwen2-7b", 3584, 18944, 3584, 512},
    {"qwen2.5-32b", 5120, 27648, 5120, 1024},
    {"qwen2-72b", 8192, 29568, 8192, 1024},
    {"qwen3-14b", 5120, 17408, 5120, 1024},
    {"qwen3-32b", 5120, 25600, 8192, 1024},
    {"mistral-nemo", 5120, 14336, 4096, 1024},
    {"mistral-large", 12288, 28672, 12288, 1024},
    {"mixtral-8x22b", 6144, 16384, 6144, 1024},
    {"gemma-2-9b", 3584, 14336, 4096, 2048},
    {"gemma-2-27b", 4608, 36864, 4096, 2048},
    {"gemma-3-27b", 5376, 21504, 4096, 2048},
    {"yi-34b", 7168, 20480, 7168, 1024},
    {"gpt-neox-20b", 6144, 24576, 6144, 6144, false},
    {"opt-66b", 9216, 36864, 9216, 9216, false},
    {"gpt3", 12288, 49152, 12288, 12288, false},
    {"bloom-176b", 14336, 57344, 14336, 14336, false},
});

// AG-GEMM by rows and GEMM-A2A lead into the heads or the inner width, and the others out of them.
Case layer_of(const Model& model, bool attention, ferry_gemm_operation operation, int ranks,
              int64_t m) {
  const auto layer = [&](const char* name, int64_t n, int64_t k) {
    return Case(fmt::format("{}-{}-tp{}-m{}", model.name, name, ranks, m), ranks, m, n, k,
                operation);
  };
  if (Shape{.gemm = operation}.info().c_split != FERRY_DIMENSION_N) {
    return attention ? layer("o", model.hidden, model.queries)
                     : layer("down", model.hidden, model.inner);
  }
  return attention ? layer("qkv", model.queries + 2 * model.keys, model.hidden)
                   : layer("up", (model.gated ? 2 : 1) * model.inner, model.hidden);
}

// A call takes at most about 10 ms, and the peers' heaps pin at most a few GiB.
bool is_quick(const Case& shape) {
  return shape.own_m() * shape.own_n() * shape.own_k() <= int64_t{1} << 41 &&
         (shape.ranks - 1) * area(shape.moving()) <= int64_t{1} << 29;
}

}  // namespace

std::vector<Case> link_cases() {
  const std::vector<Case> layers{
      {"llama-405b-up", 8, 8192, 106496, 16384}, {"llama-405b-up-short", 8, 1024, 106496, 16384},
      {"llama-70b-up", 8, 8192, 57344, 8192},    {"llama-70b-qkv", 8, 8192, 10240, 8192},
      {"gpt3-up", 8, 4096, 49152, 12288},        {"llama-70b-up-tp4", 4, 2048, 57344, 8192},
      {"llama-8b-up-tp2", 2, 4096, 28672, 4096}, {"llama-70b-qkv-tp2", 2, 8192, 10240, 8192}};
  // Each of these operations has one layer at three heights, and two whose copies take about as
  // long as their GEMM on a Hopper GPU with PCIe 5.
  const std::vector<Case> own{{"m1024", 8, 1024, 3584, 8192, FERRY_AG_GEMM_K},
                              {"m4096", 8, 4096, 3584, 8192, FERRY_AG_GEMM_K},
                              {"m16384", 8, 16384, 3584, 8192, FERRY_AG_GEMM_K},
                              {"gpt3-out", 8, 4096, 12288, 12288, FERRY_AG_GEMM_K},
                              {"deepseek-v3-out-tp2", 2, 4096, 7168, 16384, FERRY_AG_GEMM_K},

                              {"m1024", 8, 8 * 1024, 3584, 8192, FERRY_GEMM_AG},
                              {"m4096", 8, 8 * 4096, 3584, 8192, FERRY_GEMM_AG},
                              {"m16384", 8, 8 * 16384, 3584, 8192, FERRY_GEMM_AG},
                              {"llama-8b-down-tp2", 2, 2 * 8192, 4096, 14336, FERRY_GEMM_AG},
                              {"llama-70b-down-tp3", 3, 3 * 4096, 8192, 28672, FERRY_GEMM_AG}};
  const std::vector<Case> summed{
      {"llama-405b-down", 8, 8192, 16384, 53248},   {"llama-70b-down", 8, 8192, 8192, 28672},
      {"llama-70b-o", 8, 8192, 8192, 8192},         {"gpt3-down", 8, 4096, 12288, 49152},
      {"llama-70b-down-tp4", 4, 2048, 8192, 28672}, {"llama-8b-down-tp2", 2, 4096, 4096, 14336}};

  // The ranks split a layer's heads or its inner width, which is N on the way in and K on the way
  // back; so one that splits K and does not sum takes each of `layers` the other way round.
  std::vector<Case> cases = own;
  for (const Shape& each : every_gemm()) {
    if (std::ranges::count(own, each.gemm, &Case::gemm) != 0) continue;
    for (Case layer : each.sums() ? summed : layers) {
      if (!each.sums() && each.info().a_split == FERRY_DIMENSION_K) std::swap(layer.n, layer.k);
      cases.emplace_back(layer.label, layer.ranks, layer.m, layer.n, layer.k, each.gemm);
    }
  }
  return cases;
}

// The standard fixes this engine's numbers, but not what its distributions make of them.
std::vector<Case> drawn_cases(ferry_gemm_operation operation, const Draw& draw) {
  std::mt19937 random(draw.seed);
  std::vector<Case> cases;
  while (std::ssize(cases) < draw.count) {
    const auto index = static_cast<int>(cases.size());
    const int64_t least = draw.least_m << (index / 3 % draw.octaves);
    const int64_t m = least + static_cast<int64_t>(random()) % least;
    const Model& model = kModels[random() % kModels.size()];
    const Case drawn = layer_of(model, random() % 2 == 0, operation, 8 >> (index % 3), m);
    if (is_quick(drawn) && std::ranges::count(cases, drawn) == 0) cases.push_back(drawn);
  }
  return cases;
}

std::vector<Case> lone_cases() {
  std::vector<Case> cases;
  for (const Case& layer :
       {Case{"llama-70b-qkv-tp8", 1, 0, 1280, 8192}, Case{"llama-70b-up-tp8", 1, 0, 7168, 8192},
        Case{"llama-70b-down-tp8", 1, 0, 8192, 3584}, Case{"llama-8b-qkv", 1, 0, 6144, 4096},
        Case{"qwen2-7b-up-tp4", 1, 0, 9472, 3584}, Case{"gemma-2-27b-o-tp2", 1, 0, 4608, 2048}}) {
    for (const int64_t m : {1, 16, 37, 64, 200, 500, 1000, 3000, 8192}) {
      cases.push_back(layer.with_m(m));
      cases.back().label += fmt::format("-m{}", m);
    }
  }
  return cases;
}

std::vector<Case> own_products(const std::vector<Case>& cases) {
  std::vector<Case> products;
  for (const Case& shape : cases) {
    if (!shape.may_have_fp8()) continue;
    products.emplace_back(shape.label + (shape.sums() ? "-rs" : ""), 1, shape.own_m(),
                          shape.own_n(), shape.own_k());
  }
  return products;
}

std::vector<Case> in_precision(std::vector<Case> cases, Precision precision) {
  for (Case& shape : cases) shape.precision = precision;
  return cases;
}

}  // namespace ferry::bench
