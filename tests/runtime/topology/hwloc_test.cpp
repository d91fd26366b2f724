#include "tests/runtime/topology/fixtures.hpp"

namespace ferry::test {
namespace {

constexpr const char* kNvidia = "0302 [10de:2330]";
constexpr const char* kSwitch = "0680 [10de:22a3]";

std::string linked_pair() {
  return machine_xml(
      pci_device(2, kNvidia, "nvml0", R"(<info name="GPUModel" value="A &amp; B"/>)"),
      pci_device(1, kNvidia, "nvml1"),
      matrix("NVLinkBandwidth", "OSDev:2002 OSDev:2001", "1000000 50000 25000 0"));
}

void expect_linked_pair(const std::string& text) {
  const Topology topology = load_xml(text);
  ASSERT_EQ(topology.gpus.size(), 2);
  EXPECT_EQ(to_string(topology.gpus[0].pci), "0000:01:00.0");
  EXPECT_EQ(topology.gpus[0].numa, 1);
  EXPECT_EQ(topology.gpus[0].cpus, "1");
  EXPECT_EQ(topology.gpus[0].host_link_mbps, 31508);
  EXPECT_EQ(topology.gpus[1].name, "A & B");
  EXPECT_EQ(topology.link(0, 1).kind, LinkKind::kNvlink);
  EXPECT_EQ(topology.link(0, 1).mbps, 25000);
  EXPECT_EQ(topology.link(1, 0).mbps, 50000);
}

std::string utf16(std::string_view ascii, bool big_endian) {
  std::string bytes;
  for (const char c : ascii) bytes += big_endian ? std::string{'\0', c} : std::string{c, '\0'};
  return bytes;
}

TEST(Hwloc, FilesLoadAsToolsSaveThem) {
  const std::string clean = linked_pair();
  const std::string wide = replaced(clean, "UTF-8", "UTF-16");
  const std::vector<std::string> variants = {
      clean,
      "\xef\xbb\xbf" + clean,
      "\xff\xfe" + utf16(wide, false),
      "\xfe\xff" + utf16(wide, true),
      utf16(wide, false),
      replaced(clean, "UTF-8\"?>", "ISO-8859-1\"?><!-- caf\xe9 <topology> -->") + "<!-- end -->",
      replaced(clean, "\n", "\r\n"),
      replaced(clean, "\n", ""),
      replaced(clean, "\"", "'"),
      replaced(clean, "&amp;", "&#x26;"),
      replaced(clean, "<object type=\"PU\"", "<!-- a CPU --><object\n  id = \"x\" type=\"PU\""),
      replaced(clean, "50000 25000", "50000\n   25000")};
  for (size_t i = 0; i < variants.size(); ++i) {
    SCOPED_TRACE(i);
    expect_linked_pair(variants[i]);
  }
}

TEST(Hwloc, Format3Loads) {
  std::string text = replaced(linked_pair(), "version=\"2.0\"", "version=\"3.0\"");
  text = replaced(text, "osdev_type=\"1\"", "id=\"obj9\" osdev_type=\"12\"");
  expect_linked_pair(replaced(text, "</topology>", R"(<info name="A" value="b"/></topology>)"));
}

TEST(Hwloc, Format1Loads) {
  const Topology topology =
      load_xml(fmt::format(R"(<topology><object type="Machine" cpuset="0x1" nodeset="0x100">)"
                           R"(<object type="NUMANode" os_index="8" cpuset="0x1" nodeset="0x100">)"
                           R"(<object type="PU" os_index="0" cpuset="0x1" nodeset="0x100"/>{})"
                           R"(</object></object></topology>)",
                           pci_device(4, kNvidia)));
  EXPECT_EQ(topology.gpus.at(0).numa, 8);
}

TEST(Hwloc, ObjectsOutOfOrderLoadInSilence) {
  std::string text = replaced(linked_pair(), R"(os_index="0" cpuset="0x1")", "FIRST");
  text = replaced(text, R"(os_index="1" cpuset="0x2")", R"(os_index="0" cpuset="0x1")");
  text = replaced(text, "FIRST", R"(os_index="1" cpuset="0x2")");
  testing::internal::CaptureStderr();
  EXPECT_EQ(load_xml(text).gpus.size(), 2);
  EXPECT_EQ(testing::internal::GetCapturedStderr(), "");
}

TEST(Hwloc, OnlyComputeGpusCount) {
  const Topology topology =
      load_xml(machine_xml(pci_device(1, "0300 [1a03:2000]") + pci_device(2, "0300 [1002:515e]") +
                           pci_device(3, kSwitch) + pci_device(4, "0403 [10de:10f8]") +
                           pci_device(5, "1200 [1002:74a1]") + pci_device(6, "0300 [10de:2684]")));
  ASSERT_EQ(topology.gpus.size(), 2);
  EXPECT_EQ(topology.gpus[0].pci.bus, 5);
  EXPECT_EQ(topology.link(0, 1).kind, LinkKind::kUnknown);
}

TEST(Hwloc, AGpuBetweenNodesHasNoNumaNode) {
  const std::string end = "</object>\n</topology>";
  const Topology topology = load_xml(replaced(machine_xml(""), end, pci_device(1, kNvidia) + end));
  EXPECT_EQ(topology.gpus.at(0).numa, std::nullopt);
}

TEST(Hwloc, SwitchesJoinTheGpusThatShareThem) {
  std::string devices = pci_device(8, kSwitch) + pci_device(9, kSwitch);
  for (int bus = 1; bus <= 4; ++bus) devices += pci_device(bus, kNvidia, "nvml");
  const Topology topology = load_xml(machine_xml(
      devices, "",
      matrix(
          "NVLinkBandwidth", "OSDev:2001 OSDev:2002 OSDev:2003 OSDev:2004 PCIDev:1008 PCIDev:1009",
          "0 0 0 0 50 0\n0 0 0 0 25 0\n0 0 0 0 0 50\n0 0 0 0 0 0\n50 25 0 0 0 0\n0 0 50 0 0 0")));
  EXPECT_EQ(topology.link(0, 1).path, LinkPath::kSwitched);
  EXPECT_EQ(topology.link(0, 1).mbps, 25);
  EXPECT_EQ(topology.link(0, 2).kind, LinkKind::kUnknown);
  EXPECT_EQ(topology.link(0, 3).kind, LinkKind::kPcie);
}

TEST(Hwloc, OneXgmiHopIsNoProofOfADirectLink) {
  std::string devices;
  for (int bus = 1; bus <= 3; ++bus) devices += pci_device(bus, "0380 [1002:7408]", "rsmi");
  const char* all = "OSDev:2001 OSDev:2002 OSDev:2003";
  const Topology topology = load_xml(
      machine_xml(devices, "",
                  matrix("XGMIHops", all, "0 1 2  1 0 0  2 0 0") +
                      matrix("XGMIBandwidth", all, "0 100000 100000  100000 0 0  100000 0 0")));
  EXPECT_EQ(topology.link(0, 1).kind, LinkKind::kXgmi);
  EXPECT_EQ(topology.link(0, 1).path, LinkPath::kUnknown);
  EXPECT_TRUE(topology.link(0, 1).nominal);
  EXPECT_EQ(topology.link(0, 2).path, LinkPath::kIndirect);
  EXPECT_EQ(topology.link(1, 2).kind, LinkKind::kPcie);
}

TEST(Hwloc, EveryTruncationIsNamed) {
  const std::string clean = linked_pair();
  for (size_t length = clean.find("<topology") + 1; length < clean.size() - 1; length += 7) {
    EXPECT_TRUE(is_refused([&] { load_xml(clean.substr(0, length)); }, "truncated")) << length;
  }
}

TEST(Hwloc, BadFilesAreRefusedWithTheirCause) {
  const std::string clean = linked_pair();
  std::string deep;
  for (int i = 0; i < 200; ++i) deep += "<a>";
  std::string wide;
  for (int i = 0; i < 200'000; ++i) wide += "<b/>";
  std::string crowd;
  for (int bus = 0; bus < 256; ++bus) crowd += pci_device(bus, kNvidia);
  const std::vector<std::pair<std::string, const char*>> cases = {
      {"", "is empty"},
      {"{\"gpus\": []}", "not XML"},
      {"<system version=\"1\"/>", "the root is <system>"},
      {clean + clean, "more after </topology>"},
      {replaced(clean, "\"2.0\"", "\"4.0\""), "version 4.0"},
      {replaced(clean, " cpuset=\"0x3\"", ""), "line 4: <object> has no cpuset"},
      {replaced(clean, "0000:01:00.0", "one"), "not a PCI address"},
      {replaced(clean, " 25000", ""), "has 3 u64values, not 4"},
      {replaced(clean, "\"Package\"", "\"Parcel\""), "inconsistent"},
      {replaced(clean, "&amp;", "\xe9"), "not in the encoding that it declares"},
      {"\n" + clean, "line 2: this is not XML"},
      {replaced(clean, "SYSTEM \"hwloc2.dtd\"", "[<!ENTITY a \"aa\">]"), "declarations of its own"},
      {"<a>" + wide + "</a>", "200000 elements"},
      {deep, "more than 128 deep"},
      {machine_xml(crowd, replaced(pci_device(1, kNvidia), "0000:01", "0001:01")), "limit is 256"},
      {std::string((16 << 20) + 1, ' '), "limit of 16384 KiB"}};
  for (const auto& bad : cases) EXPECT_TRUE(is_refused([&] { load_xml(bad.first); }, bad.second));
}

}  // namespace
}  // namespace ferry::test
