// The topology that AMD's compute driver publishes in sysfs, or a copy of it.
#pragma once

#include <filesystem>
#include <functional>
#include <optional>
#include <string>
#include <vector>

#include "runtime/topology/model.hpp"

namespace ferry {

// One `properties` file: a name and a decimal value on each line.
class KfdProperties {
 public:
  KfdProperties(std::string text, std::string origin);

  // Each fails, naming the file, if the value is not a number up to `max`.
  std::optional<uint64_t> get(std::string_view key, uint64_t max = UINT64_MAX) const;
  uint64_t required(std::string_view key, uint64_t max = UINT64_MAX) const;

  void add(std::string_view key, uint64_t value);
  const std::string& text() const { return text_; }

 private:
  std::string text_;
  std::string origin_;
};

struct KfdNode {
  int id = 0;
  uint32_t gpu_id = 0;
  KfdProperties properties;
  std::vector<KfdProperties> io_links;
  std::vector<KfdProperties> p2p_links;
  std::vector<KfdProperties> mem_banks;

  bool is_gpu() const { return properties.required("simd_count") > 0; }
  PciAddress location() const;  // The function may be a partition number.
};

struct KfdTree {
  std::vector<KfdNode> nodes;  // By id.
  std::vector<int> hidden;     // Nodes that could not be read, as in a container.
};

// `directory` is the topology folder, its `nodes` folder, or a folder that holds it.
KfdTree read_kfd_tree(const std::filesystem::path& directory);

// Empty on a machine without the driver.
std::optional<KfdTree> read_live_kfd_tree();

void write_kfd_tree(const KfdTree& tree, const std::filesystem::path& directory);

// The tree's GPUs and links. `is_pci_device` says whether another source saw a GPU at an address.
Topology describe_kfd(const KfdTree& tree,
                      const std::function<bool(const PciAddress&)>& is_pci_device);

}  // namespace ferry
