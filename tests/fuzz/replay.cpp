// Runs a parser on its seeds without libFuzzer: on each whole, cut at every length, and with each
// byte changed. A seed must be accepted, unless its name starts with "bad".
//
//   fuzz_replay SEEDS/PARSER
#include <cstdio>
#include <filesystem>
#include <fstream>
#include <iterator>
#include <string>

#include "tests/fuzz/parsers.hpp"

int main(int argc, char** argv) {
  if (argc != 2) return 2;
  const std::filesystem::path folder = argv[1];
  const ferry::fuzz::Parser parser = ferry::fuzz::find_parser(folder.filename().string());
  int seeds = 0, wrong = 0;
  for (const auto& entry : std::filesystem::directory_iterator(folder)) {
    std::ifstream file(entry.path(), std::ios::binary);
    const std::string seed(std::istreambuf_iterator<char>(file), {});
    const bool good = !entry.path().filename().string().starts_with("bad");
    ++seeds;
    if (parser(seed) != good) {
      std::printf("%s was %s\n", entry.path().c_str(), good ? "refused" : "accepted");
      ++wrong;
    }
    for (size_t at = 0; at < seed.size(); ++at) {
      parser(seed.substr(0, at));
      std::string changed = seed;
      changed[at] = static_cast<char>(changed[at] ^ 1 << at % 8);
      parser(changed);
    }
  }
  return seeds > 0 && wrong == 0 ? 0 : 1;
}
