#include "runtime/topology/hwloc_xml.hpp"

#include <hwloc.h>

#include <algorithm>
#include <array>
#include <climits>
#include <map>

#include "base/error.hpp"
#include "base/text.hpp"
#include "runtime/topology/hwloc_source.hpp"
#include "runtime/topology/xml.hpp"

namespace ferry {
namespace {

using namespace std::string_view_literals;

constexpr uint32_t kMaxOsIndex = 1 << 16;
constexpr uint64_t kMaxMatrixObjects = 4096;
constexpr std::array kObjectAttributes = {
    "os_index"sv,  "gp_index"sv,     "name"sv,       "subtype"sv,    "depth"sv,
    "kind"sv,      "subkind"sv,      "cache_type"sv, "cache_size"sv, "bridge_type"sv,
    "pci_busid"sv, "local_memory"sv, "pci_type"sv,   "bridge_pci"sv, "pci_link_speed"sv};
constexpr std::array kSetAttributes = {"cpuset"sv,  "complete_cpuset"sv,  "allowed_cpuset"sv,
                                       "nodeset"sv, "complete_nodeset"sv, "allowed_nodeset"sv};

// As "0x000000ff,,0x0" or "0xf...f".
bool is_bitmap(std::string_view text) {
  return text.starts_with("0x") && !text.ends_with(',') && text.size() < kMaxOsIndex &&
         text.find_first_not_of("0123456789abcdefABCDEFx,.") == std::string_view::npos;
}

// UINT_MAX for an object without CPUs.
unsigned first_cpu(const XmlElement& object) {
  const std::string* text = object.attribute("complete_cpuset");
  if (text == nullptr) text = object.attribute("cpuset");
  if (text == nullptr || !is_bitmap(*text)) return UINT_MAX;
  const HwlocBitmap cpus = make_bitmap();
  hwloc_bitmap_sscanf(cpus.get(), text->c_str());
  return hwloc_bitmap_first(cpus.get());
}

class Rewriter {
 public:
  explicit Rewriter(std::string_view origin) : origin_(origin) {}

  std::string rewrite(const XmlElement& root) {
    read_version(root);
    out_ = "<?xml version=\"1.0\" encoding=\"UTF-8\"?>\n";
    out_ += major_ == 1 ? "<topology>\n" : "<topology version=\"2.0\">\n";
    if (std::ranges::count(root.children, "object", &XmlElement::name) != 1) {
      refuse(root, "an hwloc topology holds one <object>, the machine");
    }
    const XmlElement& machine = *std::ranges::find(root.children, "object", &XmlElement::name);
    const std::string& type = required(machine, "type");
    if (type != "Machine" && type != "System") refuse(machine, "the first object is no Machine");
    write_object(machine);
    for (const XmlElement& child : root.children) {
      if (child.name == "distances2" || child.name == "distances2hetero") write_matrix(child);
    }
    return out_ + "</topology>\n";
  }

 private:
  [[noreturn]] void refuse(const XmlElement& element, std::string_view cause) const {
    fail(FERRY_ERROR_INVALID_ARGUMENT, "{}, line {}: {}", origin_, element.line, printable(cause));
  }

  const std::string& required(const XmlElement& element, std::string_view key) const {
    const std::string* value = element.attribute(key);
    if (value == nullptr) refuse(element, fmt::format("<{}> has no {}", element.name, key));
    return *value;
  }

  uint64_t number(const XmlElement& element, std::string_view key) const {
    const auto value = parse_number<uint64_t>(required(element, key));
    if (!value) refuse(element, fmt::format("{} is not a number", key));
    return *value;
  }

  void read_version(const XmlElement& root) {
    if (root.name != "topology") {
      refuse(root, fmt::format("the root is <{}>, so this is not an hwloc topology; write one "
                               "with `lstopo --of xml` or `ferry topo --capture DIR`",
                               root.name));
    }
    const std::string* version = root.attribute("version");
    if (version == nullptr) return;
    major_ = parse_number<int>(version->substr(0, version->find('.'))).value_or(0);
    if (major_ < 1 || major_ > 3) {
      refuse(root, fmt::format("hwloc XML version {} is not supported (1 to 3 are); export it "
                               "again with `lstopo --export-xml-flags v2`",
                               version->substr(0, 16)));
    }
  }

  void write_attribute(std::string_view key, std::string_view value) {
    out_ += fmt::format(" {}=\"{}\"", key, escape_xml(value));
  }

  // hwloc reads these sets without looking whether the file gave them.
  void write_sets(const XmlElement& object, std::string_view type) {
    const bool has_none = type == "Bridge" || type == "PCIDev" || type == "OSDev" || type == "Misc";
    if (has_none) return;
    required(object, "cpuset");
    if (major_ > 1) required(object, "nodeset");
    for (const std::string_view key : kSetAttributes) {
      const std::string* value = object.attribute(key);
      if (value == nullptr && key.starts_with("complete_")) {
        value = object.attribute(key.substr(key.find('_') + 1));
      }
      if (value == nullptr) continue;
      if (!is_bitmap(*value)) refuse(object, fmt::format("{} is not a bitmap", key));
      write_attribute(key, *value);
    }
  }

  // hwloc drops a device whose address or ids it cannot read, which would hide a GPU.
  void check_device(const XmlElement& object) const {
    if (!parse_pci_address(required(object, "pci_busid"))) {
      refuse(object, "pci_busid is not a PCI address");
    }
    const auto fields = split_words(required(object, "pci_type"));
    if (fields.size() < 4 || !parse_number<uint16_t>(fields[0], 16) ||
        fields[1].size() != "[0000:0000]"sv.size()) {
      refuse(object, "pci_type is not a class followed by ids");
    }
  }

  void write_object(const XmlElement& object) {
    const std::string& type = required(object, "type");
    if (type == "PCIDev") check_device(object);
    if ((type == "PU" || type == "NUMANode") && number(object, "os_index") >= kMaxOsIndex) {
      refuse(object, fmt::format("os_index is past the limit of {}", kMaxOsIndex));
    }
    out_ += "<object";
    write_attribute("type", type);
    write_sets(object, type);
    for (const std::string_view key : kObjectAttributes) {
      if (const std::string* value = object.attribute(key)) write_attribute(key, *value);
    }
    // Each format numbers the kinds of OS device differently, and Ferry knows them by name.
    if (type == "OSDev") write_attribute("osdev_type", "1");
    out_ += ">\n";
    for (const XmlElement& child : object.children) {
      if (child.name != "info") continue;
      out_ += "<info";
      write_attribute("name", required(child, "name"));
      write_attribute("value", required(child, "value"));
      out_ += "/>\n";
    }
    // hwloc prints a warning for children that are not in CPU order.
    std::multimap<unsigned, const XmlElement*> children;
    for (const XmlElement& child : object.children) {
      if (child.name == "object") children.emplace(first_cpu(child), &child);
    }
    for (const auto& [cpu, child] : children) write_object(*child);
    out_ += "</object>\n";
  }

  void write_matrix(const XmlElement& matrix) {
    const std::string* name = matrix.attribute("name");
    if (name == nullptr || major_ == 1) return;
    const uint64_t objects = number(matrix, "nbobjs");
    if (objects > kMaxMatrixObjects) {
      refuse(matrix, fmt::format("a matrix has more than {} objects", kMaxMatrixObjects));
    }
    // Format 3 gave hop counts a kind of their own; before it they were latencies.
    constexpr uint64_t kLatency = 4;
    constexpr uint64_t kHops = 32;
    const uint64_t kind = number(matrix, "kind");
    out_ += '<' + matrix.name;
    for (const std::string_view key : {"type"sv, "nbobjs"sv, "name"sv, "indexing"sv}) {
      if (const std::string* value = matrix.attribute(key)) write_attribute(key, *value);
    }
    write_attribute("kind", std::to_string((kind & kHops) != 0 ? (kind ^ kHops) | kLatency : kind));
    out_ += ">\n";
    write_list(matrix, "indexes", objects);
    write_list(matrix, "u64values", objects * objects);
    out_ += "</" + matrix.name + ">\n";
  }

  // hwloc wants each list with its exact length in bytes, which reformatting a file changes.
  void write_list(const XmlElement& matrix, std::string_view name, uint64_t expected) {
    std::string list;
    uint64_t count = 0;
    for (const XmlElement& child : matrix.children) {
      if (child.name != name) continue;
      for (const std::string_view word : split_words(child.text)) {
        // An index into a matrix of mixed objects is written as "OSDev:12".
        if (!parse_number<uint64_t>(word.substr(word.find(':') + 1))) {
          refuse(child, fmt::format("'{}' is not a number", word.substr(0, 32)));
        }
        list += escape_xml(word) + ' ';
        ++count;
      }
    }
    if (count != expected) {
      refuse(matrix, fmt::format("the matrix has {} {}, not {}", count, name, expected));
    }
    out_ += fmt::format("<{0} length=\"{1}\">{2}</{0}>\n", name, list.size(), list);
  }

  std::string_view origin_;
  int major_ = 1;
  std::string out_;
};

}  // namespace

std::string normalize_hwloc_xml(std::string_view text, std::string_view origin) {
  return Rewriter(origin).rewrite(parse_xml(text, origin));
}

}  // namespace ferry
