// Shapes are of tensor-parallel layers of published models. An "up" layer includes its gate, where
// the model has one. Among cases of equal ranks the largest A comes first, so one world serves all.
#include "bench/harness/case.hpp"

#include <algorithm>

namespace ferry::bench {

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

  // Any other takes the layers. The ranks split a layer's heads or its inner width, which is N on
  // the way in and K on the way back; so one that splits K takes each layer the other way round.
  std::vector<Case> cases = own;
  for (const Shape& each : every_gemm()) {
    if (each.sums() || std::ranges::count(own, each.gemm, &Case::gemm) != 0) continue;
    for (Case layer : layers) {
      if (each.info().a_split == FERRY_DIMENSION_K) std::swap(layer.n, layer.k);
      cases.emplace_back(layer.label, layer.ranks, layer.m, layer.n, layer.k, each.gemm);
    }
  }
  return cases;
}

std::vector<Case> other_gemm_cases() {
  return {{"llama-70b-up-m32768", 8, 32768, 57344, 8192},
          {"llama-70b-qkv-m20000", 8, 20000, 10240, 8192},
          {"llama-405b-qkv-m4096", 8, 4096, 18432, 16384},
          {"llama-8b-qkv-m8192", 8, 8192, 6144, 4096},
          {"qwen2-72b-up-m4096", 8, 4096, 59136, 8192},
          {"gpt3-qkv-m2048", 8, 2048, 36864, 12288},
          {"llama-70b-up-m3000", 8, 3000, 57344, 8192},
          {"llama-70b-qkv-m1024", 8, 1024, 10240, 8192},
          {"gpt3-up-m512", 8, 512, 49152, 12288},
          {"llama-405b-up-m256", 8, 256, 106496, 16384},

          {"llama-8b-up-tp4-m16384", 4, 16384, 28672, 4096},
          {"qwen2.5-32b-qkv-tp4-m12288", 4, 12288, 7168, 5120},
          {"qwen2-7b-up-tp4-m5000", 4, 5000, 37888, 3584},
          {"mixtral-8x22b-up-tp4-m1536", 4, 1536, 32768, 6144},
          {"llama-8b-qkv-tp4-m2048", 4, 2048, 6144, 4096},
          {"llama-70b-qkv-tp4-m256", 4, 256, 10240, 8192},

          {"llama-8b-qkv-tp2-m32768", 2, 32768, 6144, 4096},
          {"mixtral-8x22b-qkv-tp2-m10000", 2, 10000, 8192, 6144},
          {"qwen2-7b-qkv-tp2-m4096", 2, 4096, 4608, 3584},
          {"qwen2.5-32b-up-tp2-m1000", 2, 1000, 55296, 5120},
          {"llama-8b-up-tp2-m777", 2, 777, 28672, 4096},
          {"mixtral-8x7b-up-tp2-m256", 2, 256, 28672, 4096}};
}

std::vector<Case> auto_cases() {
  std::vector<Case> cases;
  for (const Case& layer :
       {Case{"llama-70b-up", 8, 0, 57344, 8192}, Case{"llama-70b-qkv", 8, 0, 10240, 8192},
        Case{"llama-8b-qkv-tp4", 4, 0, 6144, 4096}, Case{"llama-8b-up-tp2", 2, 0, 28672, 4096}}) {
    for (int64_t m = 8192; m >= 8; m /= 2) {
      cases.push_back(layer.with_m(m));
      cases.back().label += "/m:" + std::to_string(m);
    }
  }
  return cases;
}

}  // namespace ferry::bench
