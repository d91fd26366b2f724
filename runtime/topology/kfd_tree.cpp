// Reading and writing KFD's folders.
#include <algorithm>

#include "base/error.hpp"
#include "base/file.hpp"
#include "base/text.hpp"
#include "runtime/topology/kfd.hpp"

namespace ferry {
namespace {

namespace fs = std::filesystem;

constexpr size_t kMaxNodes = 2 * kMaxGpus;
constexpr size_t kMaxFileBytes = 16 << 10;

// The entries that are named by a number, in order. Folders are listed, since the counts that a
// node declares include the entries that a container hides.
std::vector<int> numbered_entries(const fs::path& directory) {
  std::vector<int> numbers;
  std::error_code error;
  for (fs::directory_iterator it(directory, error), end; !error && it != end; it.increment(error)) {
    const auto number = parse_number<uint16_t>(it->path().filename().string());
    if (number) numbers.push_back(*number);
    if (numbers.size() > kMaxNodes) {
      fail(FERRY_ERROR_INVALID_ARGUMENT, "{} has more than the limit of {} entries",
           directory.string(), kMaxNodes);
    }
  }
  std::ranges::sort(numbers);
  return numbers;
}

// Empty for a file that is hidden. Copying such a file leaves an empty one.
std::optional<std::string> read_visible(const fs::path& path) {
  std::error_code error;
  if (!fs::is_regular_file(path, error)) return std::nullopt;
  auto text = read_file(path, kMaxFileBytes);
  if (!text) return std::nullopt;
  // KFD writes ASCII. The rest is blank: tar pads a sysfs file with zeros, and editors add marks.
  std::ranges::replace_if(
      *text, [](char c) { return c != '\n' && c != '\r' && (c < ' ' || c > '~'); }, ' ');
  return split_words(*text).empty() ? std::nullopt : text;
}

std::optional<KfdProperties> read_properties(const fs::path& directory) {
  const fs::path path = directory / "properties";
  auto text = read_visible(path);
  if (!text) return std::nullopt;
  return KfdProperties(std::move(*text), path.string());
}

std::vector<KfdProperties> read_group(const fs::path& directory) {
  std::vector<KfdProperties> group;
  for (const int entry : numbered_entries(directory)) {
    if (auto properties = read_properties(directory / std::to_string(entry))) {
      group.push_back(std::move(*properties));
    }
  }
  return group;
}

std::optional<uint32_t> read_number(const fs::path& path) {
  const std::string text = read_visible(path).value_or("");
  const auto words = split_words(text);
  return words.size() == 1 ? parse_number<uint32_t>(words[0]) : std::nullopt;
}

KfdTree read_nodes(const fs::path& nodes) {
  KfdTree tree;
  size_t gpus = 0;
  for (const int id : numbered_entries(nodes)) {
    const fs::path directory = nodes / std::to_string(id);
    auto properties = read_properties(directory);
    if (!properties) {
      tree.hidden.push_back(id);
      continue;
    }
    tree.nodes.push_back({id, read_number(directory / "gpu_id").value_or(0), *properties});
    if (tree.nodes.back().is_gpu() && ++gpus > kMaxGpus) {
      fail(FERRY_ERROR_INVALID_ARGUMENT, "{} has more than the limit of {} GPUs", nodes.string(),
           kMaxGpus);
    }
  }
  for (KfdNode& node : tree.nodes) {
    if (!node.is_gpu()) continue;
    const fs::path directory = nodes / std::to_string(node.id);
    node.io_links = read_group(directory / "io_links");
    node.p2p_links = read_group(directory / "p2p_links");
    node.mem_banks = read_group(directory / "mem_banks");
  }
  return tree;
}

void write_properties(const KfdProperties& properties, const fs::path& directory) {
  fs::create_directories(directory);
  write_text_file(directory / "properties", properties.text());
}

void write_group(const std::vector<KfdProperties>& group, const fs::path& directory) {
  for (size_t i = 0; i < group.size(); ++i) {
    write_properties(group[i], directory / std::to_string(i));
  }
}

}  // namespace

KfdProperties::KfdProperties(std::string text, std::string origin)
    : text_(std::move(text)), origin_(std::move(origin)) {
  std::ranges::replace(text_, '\r', '\n');
  text_.erase(text_.find_last_not_of(' ') + 1);
  if (!text_.ends_with('\n')) text_ += '\n';
}

std::optional<uint64_t> KfdProperties::get(std::string_view key, uint64_t max) const {
  const std::string_view text = text_;
  for (size_t at = text.find(key); at != std::string_view::npos; at = text.find(key, at + 1)) {
    const size_t start = text.rfind('\n', at) + 1;
    const std::string_view line = text.substr(start, text.find('\n', at) - start);
    const auto words = split_words(line);
    if (words[0] != key) continue;
    const auto value = words.size() == 2 ? parse_number<uint64_t>(words[1]) : std::nullopt;
    if (!value || *value > max) {
      fail(FERRY_ERROR_INVALID_ARGUMENT, "{}: '{}' should give a whole number up to {}", origin_,
           printable(line.substr(0, 80)), max);
    }
    return value;
  }
  return std::nullopt;
}

uint64_t KfdProperties::required(std::string_view key, uint64_t max) const {
  const auto value = get(key, max);
  if (!value) {
    fail(FERRY_ERROR_INVALID_ARGUMENT, "{} has no {} line; it is truncated or not from KFD",
         origin_, key);
  }
  return *value;
}

void KfdProperties::add(std::string_view key, uint64_t value) {
  text_ += fmt::format("{} {}\n", key, value);
}

PciAddress KfdNode::location() const {
  const auto packed = static_cast<uint32_t>(properties.required("location_id", UINT16_MAX));
  const auto domain = static_cast<uint32_t>(properties.get("domain", UINT32_MAX).value_or(0));
  return {domain, packed >> 8, packed >> 3 & 31, packed & 7};
}

KfdTree read_kfd_tree(const fs::path& directory) {
  std::error_code error;
  const fs::directory_iterator readable(directory, error);
  if (error) {
    fail(FERRY_ERROR_INVALID_ARGUMENT, "cannot read the KFD folder {}: {}{}", directory.string(),
         error.message(), error == std::errc::not_a_directory ? " (unpack an archive first)" : "");
  }
  for (const char* inside : {"nodes", "topology/nodes", "kfd/nodes", "kfd/topology/nodes",
                             "sys/class/kfd/kfd/topology/nodes", "."}) {
    KfdTree tree = read_nodes(directory / inside);
    if (!tree.nodes.empty()) return tree;
  }
  fail(FERRY_ERROR_INVALID_ARGUMENT,
       "{} holds no readable nodes/N/properties, so it is not a copy of "
       "/sys/class/kfd/kfd/topology",
       directory.string());
}

std::optional<KfdTree> read_live_kfd_tree() {
  KfdTree tree = read_nodes("/sys/class/kfd/kfd/topology/nodes");
  if (tree.nodes.empty()) return std::nullopt;
  // The socket is kept among the node's properties, so that a capture carries it.
  for (KfdNode& node : tree.nodes) {
    if (!node.is_gpu()) continue;
    const fs::path device =
        fs::path("/sys/bus/pci/devices") / to_string(node.location().function_zero());
    if (const auto socket = read_number(device / "xgmi_physical_id")) {
      node.properties.add("xgmi_physical_id", *socket);
    }
  }
  return tree;
}

void write_kfd_tree(const KfdTree& tree, const fs::path& directory) {
  for (const int id : tree.hidden) fs::create_directories(directory / "nodes" / std::to_string(id));
  for (const KfdNode& node : tree.nodes) {
    const fs::path folder = directory / "nodes" / std::to_string(node.id);
    write_properties(node.properties, folder);
    write_text_file(folder / "gpu_id", fmt::format("{}\n", node.gpu_id));
    write_group(node.io_links, folder / "io_links");
    write_group(node.p2p_links, folder / "p2p_links");
    write_group(node.mem_banks, folder / "mem_banks");
  }
}

}  // namespace ferry
