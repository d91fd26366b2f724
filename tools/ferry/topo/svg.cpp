// A picture in three parts: the packages and their links, the matrix of engines, and the GPU table.
#include <fmt/core.h>

#include <algorithm>
#include <array>
#include <cmath>
#include <numbers>

#include "runtime/topology/placement.hpp"
#include "runtime/topology/xml.hpp"
#include "tools/ferry/topo/views.hpp"

namespace ferry::cli {
namespace {

constexpr double kMargin = 24;
constexpr double kLine = 18;
constexpr double kFont = 12;
constexpr double kAdvance = 0.61;  // Of a monospaced character, in font sizes.
constexpr double kNodeRadius = 31;
constexpr double kSmallestRing = 130;
constexpr const char* kCentred = R"(text-anchor="middle")";
constexpr const char* kBold = R"(font-weight="bold")";

struct Point {
  double x = 0;
  double y = 0;
};

// Grows to hold what is drawn.
class Canvas {
 public:
  void text(Point at, std::string_view content, std::string_view style = "", double font = kFont) {
    body_ += fmt::format("<text x=\"{:.1f}\" y=\"{:.1f}\" font-size=\"{:.0f}\" {}>{}</text>\n",
                         at.x, at.y + font * 0.35, font, style, escape_xml(content));
    const double width = static_cast<double>(content.size()) * font * kAdvance;
    reach({at.x + (style.find("text-anchor") == style.npos ? width : width / 2), at.y + font / 2});
  }

  void square(Point corner, double side, std::string_view fill) {
    body_ += fmt::format(
        "<rect x=\"{0:.1f}\" y=\"{1:.1f}\" width=\"{2:.1f}\" height=\"{2:.1f}\" fill=\"{3}\"/>\n",
        corner.x, corner.y, side, fill);
    reach({corner.x + side, corner.y + side});
  }

  void circle(Point centre, double radius, std::string_view fill) {
    body_ += fmt::format(
        "<circle cx=\"{:.1f}\" cy=\"{:.1f}\" r=\"{:.1f}\" fill=\"{}\" stroke=\"#444\"/>\n",
        centre.x, centre.y, radius, fill);
    reach({centre.x + radius, centre.y + radius});
  }

  void line(Point from, Point to, std::string_view colour, bool dashed) {
    body_ += fmt::format(
        "<line x1=\"{:.1f}\" y1=\"{:.1f}\" x2=\"{:.1f}\" y2=\"{:.1f}\" stroke=\"{}\" "
        "stroke-width=\"{}\"{}/>\n",
        from.x, from.y, to.x, to.y, colour, dashed ? 1 : 2,
        dashed ? " stroke-dasharray=\"5 4\"" : "");
  }

  double bottom() const { return extent_.y; }

  std::string finish() const {
    return fmt::format(
        "<svg xmlns=\"http://www.w3.org/2000/svg\" width=\"{0:.0f}\" height=\"{1:.0f}\" "
        "viewBox=\"0 0 {0:.0f} {1:.0f}\" font-family=\"'DejaVu Sans Mono', Menlo, monospace\" "
        "fill=\"#1b1b1b\">\n<rect width=\"100%\" height=\"100%\" fill=\"#fff\"/>\n{2}</svg>\n",
        extent_.x + kMargin, extent_.y + kMargin, body_);
  }

 private:
  void reach(Point point) {
    extent_ = {std::max(extent_.x, point.x), std::max(extent_.y, point.y)};
  }

  std::string body_;
  Point extent_;
};

const char* link_colour(const Link& link) {
  switch (link.kind) {
    case LinkKind::kXgmi:
      if (link.path == LinkPath::kSamePackage) return "#d9604c";
      return link.path == LinkPath::kIndirect ? "#f6d5a8" : "#f2a07b";
    case LinkKind::kNvlink:
      return "#84c46c";
    case LinkKind::kPcie:
      return "#9dbfe6";
    case LinkKind::kUnknown:
      break;
  }
  return "#dcdcdc";
}

const char* numa_colour(std::optional<int> numa) {
  constexpr std::array kColours = {"#e3edfb", "#fdf3d0", "#ece2f7", "#dcf3ee",
                                   "#fbe3ea", "#eaf3d6", "#f0e6da", "#e4e7ee"};
  return numa ? kColours[static_cast<size_t>(*numa) % kColours.size()] : "#fff";
}

struct Package {
  std::vector<size_t> gpus;
  Point centre;
};

std::vector<Package> group_by_package(const Topology& topology) {
  std::vector<Package> packages;
  for (size_t gpu = 0; gpu < topology.gpus.size(); ++gpu) {
    const PciAddress& pci = topology.gpus[gpu].pci;
    auto package = std::ranges::find_if(packages, [&](const Package& candidate) {
      return pci.known() && topology.gpus[candidate.gpus[0]].pci == pci;
    });
    (package == packages.end() ? packages.emplace_back() : *package).gpus.push_back(gpu);
  }
  return packages;
}

// Packages that reach each other through switches meet at one hub.
void draw_switches(Canvas& canvas, const Topology& topology, const std::vector<Package>& packages) {
  std::vector<bool> drawn(packages.size());
  for (size_t first = 0; first < packages.size(); ++first) {
    if (drawn[first]) continue;
    std::vector<Point> members = {packages[first].centre};
    for (size_t other = first + 1; other < packages.size(); ++other) {
      const Link& link = topology.link(packages[first].gpus[0], packages[other].gpus[0]);
      if (link.path != LinkPath::kSwitched) continue;
      members.push_back(packages[other].centre);
      drawn[other] = true;
    }
    if (members.size() < 2) continue;
    const auto count = static_cast<double>(members.size());
    Point hub;
    for (const Point& member : members) hub = {hub.x + member.x / count, hub.y + member.y / count};
    const char* colour = link_colour({.kind = LinkKind::kNvlink});
    for (const Point& member : members) canvas.line(member, hub, colour, false);
    canvas.circle(hub, 25, colour);
    canvas.text(hub, "switch", kCentred, 11);
  }
}

void draw_package(Canvas& canvas, const Gpu& gpu, const Package& package) {
  const auto [x, y] = package.centre;
  std::string label = fmt::format("G{}", package.gpus.front());
  if (package.gpus.size() > 1) label += fmt::format("-{}", package.gpus.back());
  canvas.circle(package.centre, kNodeRadius, numa_colour(gpu.numa));
  canvas.text({x, y - 13}, label, fmt::format("{} {}", kCentred, kBold));
  if (gpu.pci.known()) {
    const std::string address = to_string(gpu.pci);
    canvas.text({x, y + 1}, address.substr(address.find(':') + 1), kCentred, 10);
  }
  if (gpu.numa) canvas.text({x, y + 13}, fmt::format("NUMA {}", *gpu.numa), kCentred, 10);
}

// Returns the right edge.
double draw_packages(Canvas& canvas, const Topology& topology, double top) {
  std::vector<Package> packages = group_by_package(topology);
  const auto count = static_cast<double>(packages.size());
  const double radius = count == 1 ? 0 : std::max(kSmallestRing, count * kNodeRadius * 0.4);
  for (size_t i = 0; i < packages.size(); ++i) {
    const double angle = 2 * std::numbers::pi * (static_cast<double>(i) + 0.5) / count;
    packages[i].centre = {kMargin + kNodeRadius + radius * (1 + std::sin(angle)),
                          top + kNodeRadius + radius * (1 - std::cos(angle))};
  }
  for (size_t a = 0; a < packages.size(); ++a) {
    for (size_t b = a + 1; b < packages.size(); ++b) {
      const Link& link = topology.link(packages[a].gpus[0], packages[b].gpus[0]);
      if (link.kind == LinkKind::kUnknown || link.path == LinkPath::kSwitched) continue;
      canvas.line(packages[a].centre, packages[b].centre, link_colour(link),
                  link.path != LinkPath::kDirect);
    }
  }
  draw_switches(canvas, topology, packages);
  for (const Package& package : packages) {
    draw_package(canvas, topology.gpus[package.gpus[0]], package);
  }
  return kMargin + 2 * (kNodeRadius + std::max(radius, kSmallestRing));
}

// Each distinct link once.
void draw_legend(Canvas& canvas, const Topology& topology, double top) {
  std::vector<std::string> seen;
  for (size_t from = 0; from < topology.gpus.size(); ++from) {
    for (size_t to = 0; to < topology.gpus.size(); ++to) {
      const std::string meaning = describe_link(topology.link(from, to));
      if (from == to || std::ranges::count(seen, meaning) > 0) continue;
      const double y = top + static_cast<double>(seen.size()) * kLine;
      canvas.square({kMargin, y - 6}, 12, link_colour(topology.link(from, to)));
      canvas.text({kMargin + 20, y}, meaning);
      seen.push_back(meaning);
    }
  }
}

void draw_matrix(Canvas& canvas, const Topology& topology, Point corner) {
  const size_t gpus = topology.gpus.size();
  const double cell = std::clamp(700 / static_cast<double>(gpus), 4.0, gpus > 8 ? 24.0 : 35.0);
  const double font = std::min(kFont, std::floor(cell * 0.7));
  const auto label_every = static_cast<size_t>(std::ceil(22 / cell));
  const Point origin{corner.x + 32, corner.y + kLine};
  const auto offset = [&](size_t index) { return static_cast<double>(index) * cell; };
  for (size_t from = 0; from < gpus; ++from) {
    if (from % label_every == 0) {
      const std::string label = fmt::format("G{}", from);
      canvas.text({corner.x + 14, origin.y + offset(from) + cell / 2}, label, kCentred, 10);
      canvas.text({origin.x + offset(from) + cell / 2, corner.y + 8}, label, kCentred, 10);
    }
    const std::vector<Placement> placements = place_gpu(topology, from);
    for (size_t to = 0; to < gpus; ++to) {
      if (to == from) continue;
      const Point at{origin.x + offset(to), origin.y + offset(from)};
      const Placement& placement = placements[to];
      canvas.square(at, cell - 1, link_colour(placement.link));
      if (placement.engine && font >= 7) {
        canvas.text({at.x + cell / 2, at.y + cell / 2}, std::to_string(*placement.engine), kCentred,
                    font);
      }
    }
  }
}

void draw_table(Canvas& canvas, const Table& table, double top) {
  const std::vector<size_t> widths = column_widths(table);
  for (size_t row = 0; row < table.size(); ++row) {
    Point at{kMargin, top + static_cast<double>(row) * kLine};
    for (size_t column = 0; column < widths.size(); ++column) {
      canvas.text(at, table[row][column], row == 0 ? kBold : "");
      at.x += static_cast<double>(widths[column] + 2) * kFont * kAdvance;
    }
  }
}

}  // namespace

std::string topology_svg(const Topology& topology) {
  Canvas canvas;
  canvas.text({kMargin, kMargin + 4}, describe_machine(topology), kBold, 16);
  for (const std::string& note : topology.notes) {
    canvas.text({kMargin, canvas.bottom() + kLine}, "Note: " + note);
  }
  if (topology.gpus.empty()) return canvas.finish();

  const double heading = canvas.bottom() + kMargin;
  const double top = heading + kLine;
  canvas.text({kMargin, heading}, "Packages (solid: known to be direct)", kBold);
  const double left = draw_packages(canvas, topology, top) + kMargin;
  if (topology.gpus.size() > 1) {
    const bool engines =
        std::ranges::any_of(topology.gpus, [](const Gpu& gpu) { return gpu.engines.has_value(); });
    canvas.text({left, heading},
                engines ? "Link and engine, from row to column" : "Link, from row to column",
                kBold);
    draw_matrix(canvas, topology, {left, top});
    draw_legend(canvas, topology, canvas.bottom() + kMargin);
  }
  draw_table(canvas, gpu_table(topology), canvas.bottom() + kMargin + 6);
  return canvas.finish();
}

}  // namespace ferry::cli
