#include <fmt/core.h>

#include <algorithm>
#include <cmath>

#include "runtime/topology/placement.hpp"
#include "tools/ferry/topo/views.hpp"

namespace ferry::cli {
namespace {

size_t characters(std::string_view text) {
  return std::ranges::count_if(text, [](char byte) { return (byte & 0xc0) != 0x80; });
}

std::string gigabytes_per_second(uint64_t mbps) {
  return fmt::format("{:.6g} GB/s", std::round(static_cast<double>(mbps) / 10) / 100);
}

template <typename T>
std::string or_blank(const std::optional<T>& value) {
  return value ? std::to_string(*value) : "";
}

std::vector<std::string> gpu_row(const Gpu& gpu, size_t index) {
  const auto vendor_id = static_cast<unsigned>(gpu.vendor);
  const double gib = static_cast<double>(gpu.memory_bytes.value_or(0)) / (1 << 30);
  return {fmt::format("G{}", index),
          gpu.pci.known() ? to_string(gpu.pci) : "?",
          gpu.partition ? std::to_string(*gpu.partition) : "",
          gpu.name.empty()
              ? fmt::format("{} {:04x}:{:04x}", gpu.vendor == GpuVendor::kAmd ? "AMD" : "NVIDIA",
                            vendor_id, gpu.device_id)
              : gpu.name,
          gpu.numa ? std::to_string(*gpu.numa) : "?",
          gpu.gfx_version ? gfx_name(*gpu.gfx_version) : "",
          or_blank(gpu.compute_units),
          gpu.memory_bytes ? fmt::format("{:.0f} GiB", gib) : "",
          gpu.host_link_mbps ? gigabytes_per_second(*gpu.host_link_mbps) : "",
          gpu.engines ? fmt::format("{}+{}", gpu.engines->host, gpu.engines->xgmi) : "",
          gpu.sdma_version,
          or_blank(gpu.kfd_node),
          or_blank(gpu.kfd_cpu_node),
          gpu.hive_id ? fmt::format("{:x}", *gpu.hive_id) : ""};
}

std::string format_columns(const Table& table) {
  const std::vector<size_t> widths = column_widths(table);
  std::string text;
  for (const auto& row : table) {
    std::string line;
    for (size_t column = 0; column < row.size(); ++column) {
      line += row[column] + std::string(widths[column] + 2 - characters(row[column]), ' ');
    }
    text += line.substr(0, line.find_last_not_of(' ') + 1) + '\n';
  }
  return text;
}

// A matrix's cells are short keys, which this spells out below it.
class Legend {
 public:
  // The key for a meaning: `stem` and a letter.
  std::string key(std::string_view stem, const std::string& meaning) {
    size_t with_stem = 0;
    for (const Entry& entry : entries_) {
      if (entry.meaning == meaning) return entry.key;
      with_stem += entry.stem == stem ? 1 : 0;
    }
    constexpr size_t kLetters = 26;
    std::string key = fmt::format("{}({}{})", stem, static_cast<char>('a' + with_stem % kLetters),
                                  with_stem < kLetters ? "" : std::to_string(with_stem / kLetters));
    entries_.push_back({stem, key, meaning});
    return key;
  }

  std::string text() const {
    Table table;
    for (const Entry& entry : entries_) table.push_back({"", entry.key, entry.meaning});
    return format_columns(table);
  }

 private:
  struct Entry {
    std::string_view stem;
    std::string key;
    std::string meaning;
  };
  std::vector<Entry> entries_;
};

Table empty_matrix(size_t gpus) {
  Table table(gpus + 1, std::vector<std::string>(gpus + 1, "-"));
  table[0][0] = "";
  for (size_t gpu = 0; gpu < gpus; ++gpu) {
    table[0][gpu + 1] = table[gpu + 1][0] = fmt::format("G{}", gpu);
  }
  return table;
}

std::string matrices(const Topology& topology) {
  const size_t gpus = topology.gpus.size();
  Table links = empty_matrix(gpus);
  Table engines = empty_matrix(gpus);
  Legend link_legend;
  Legend reasons;
  bool any_engine = false;
  for (size_t from = 0; from < gpus; ++from) {
    const std::vector<Placement> placements = place_gpu(topology, from);
    for (size_t to = 0; to < gpus; ++to) {
      if (from == to) continue;
      const Placement& placement = placements[to];
      const Link& link = placement.link;
      any_engine |= placement.engine || placement.ring;
      links[from + 1][to + 1] = link_legend.key(to_string(link.kind), describe_link(link));
      engines[from + 1][to + 1] = fmt::format(
          "{}.{}{}{}", placement.engine ? std::to_string(*placement.engine) : "any",
          placement.queue, reasons.key("", placement.reason), placement.ring ? " ring" : "");
    }
  }
  std::string text = "\nLinks, from row to column\n" + format_columns(links) + link_legend.text();
  if (!any_engine) return text + "\nEngines: a queue for each peer, and\n" + reasons.text();
  return text + "\nEngine.queue, from row to column\n" + format_columns(engines) + reasons.text();
}

}  // namespace

std::string describe_machine(const Topology& topology) {
  const size_t gpus = topology.gpus.size();
  std::string text = gpus == 0 ? "No GPUs" : gpus == 1 ? "1 GPU" : fmt::format("{} GPUs", gpus);
  for (size_t i = 0; i < topology.sources.size(); ++i) {
    text += (i == 0 ? " (sources: " : ", ") + topology.sources[i];
  }
  return topology.sources.empty() ? text : text + ')';
}

std::string describe_link(const Link& link) {
  if (link.kind == LinkKind::kUnknown) return "no source says how these are linked";
  std::string text = "PCIe";
  if (link.kind != LinkKind::kPcie) {
    text = link.kind == LinkKind::kXgmi ? "xGMI, " : "NVLink, ";
    text += link.path == LinkPath::kUnknown ? "hops unknown" : to_string(link.path);
  }
  text += ", " + (link.mbps ? gigabytes_per_second(*link.mbps) : "bandwidth unknown");
  if (link.nominal) text += " (hwloc's fixed figure)";
  if (link.weight) text += fmt::format(", weight {}", *link.weight);
  if (!link.peer_dma) text += ", no peer DMA";
  return text;
}

Table gpu_table(const Topology& topology) {
  Table table = {{"GPU", "PCI", "Partition", "Name", "NUMA", "Arch", "CUs", "Memory", "Host link",
                  "Engines", "SDMA", "KFD node", "CPU node", "Hive"}};
  for (size_t i = 0; i < topology.gpus.size(); ++i) table.push_back(gpu_row(topology.gpus[i], i));
  for (size_t column = table[0].size(); column-- > 0;) {
    const auto blank = [&](const auto& row) { return row[column].empty(); };
    if (!std::all_of(table.begin() + 1, table.end(), blank)) continue;
    for (auto& row : table) row.erase(row.begin() + column);
  }
  return table;
}

std::vector<size_t> column_widths(const Table& table) {
  std::vector<size_t> widths(table.empty() ? 0 : table[0].size());
  for (const auto& row : table) {
    for (size_t column = 0; column < row.size(); ++column) {
      widths[column] = std::max(widths[column], characters(row[column]));
    }
  }
  return widths;
}

std::string topology_text(const Topology& topology) {
  std::string text = describe_machine(topology) + '\n';
  for (const std::string& note : topology.notes) text += "Note: " + note + '\n';
  if (!topology.gpus.empty()) text += '\n' + format_columns(gpu_table(topology));
  if (topology.gpus.size() > 1) text += matrices(topology);
  return text;
}

}  // namespace ferry::cli
