#include "tests/conformance/harness/gemm.hpp"

#include <algorithm>
#include <array>
#include <numeric>

#include "base/half.hpp"
#include "tools/common/reference.hpp"

namespace ferry::conformance {
namespace {

constexpr uint64_t kSeedOfB = 1ULL << 40, kSeedOfBias = 1ULL << 41, kSeedOfUp = 1ULL << 42;
constexpr int64_t kGuardElements = 128;  // keeps the alignment

std::vector<int64_t> counts_of(int64_t total, std::vector<int64_t> counts, int ranks) {
  if (!counts.empty()) return counts;
  for (int rank = 0; rank < ranks; ++rank) counts.push_back(total / ranks + (rank < total % ranks));
  return counts;
}

// The rank's part of a dimension, or all of it.
Part part_of(const std::vector<int64_t>& counts, int rank, bool split) {
  if (!split) return {0, std::reduce(counts.begin(), counts.end())};
  return {std::reduce(counts.begin(), counts.begin() + rank), counts[rank]};
}

// An input ends with its last element, so that a memory checker sees any read past it.
Frame input_frame(const Problem& problem, int64_t rows, int64_t columns) {
  return {rows, columns, columns + problem.padding, problem.offset, 0};
}

size_t bytes_of(const Frame& frame) { return frame.elements() * sizeof(uint16_t); }

size_t bytes_of_a(const Problem& problem, const Frame& own) {
  return bytes_of(problem.a == Place::kOrdinary ? own : input_frame(problem, problem.m, problem.k));
}

// The suite's own account of the operations, by their enum: the dimension along which the ranks
// split A, B and C, or '-'.
struct Rules {
  const char* name;
  char a, b, c;
  bool moves_a;
};
constexpr Rules kRules[] = {
    {"ag-gemm", 'm', 'n', 'n', true},  {"ag-gemm-k", 'k', '-', '-', true},
    {"gemm-ag", 'm', '-', '-', false}, {"gemm-rs", 'k', 'k', 'm', false},
    {"gemm-ar", 'k', 'k', '-', false}, {"gemm-a2a", 'm', '-', 'n', false},
    {"a2a-gemm", 'k', '-', 'm', true},
};

bool splits(ferry_gemm_operation operation, char dimension) {
  const Rules& rules = kRules[operation];
  return rules.a == dimension || rules.b == dimension || rules.c == dimension;
}

std::vector<float> transposed(const std::vector<float>& matrix, int64_t rows, int64_t columns) {
  std::vector<float> result(matrix.size());
  for (int64_t i = 0; i < rows * columns; ++i) result[i % columns * rows + i / columns] = matrix[i];
  return result;
}

// Null for an empty matrix, as tensor libraries give, unless ranks must agree on its place.
void* first_element(const Buffer& buffer, const Frame& frame, Place place = Place::kOrdinary) {
  if (place == Place::kOrdinary && frame.rows * frame.columns == 0) return nullptr;
  return buffer.at(frame.before * sizeof(uint16_t));
}

std::deque<Series> make_series(World& world, const std::vector<Problem>& problems, int calls) {
  std::deque<Series> all;
  for (const Problem& problem : problems) {
    all.emplace_back(world, problem, calls / static_cast<int>(problems.size()) + 1);
  }
  return all;
}

}  // namespace

bool moves_a(ferry_gemm_operation operation) { return kRules[operation].moves_a; }
bool gathers_a(ferry_gemm_operation operation) {
  return moves_a(operation) && kRules[operation].c != 'm';
}
bool sums(ferry_gemm_operation operation) { return kRules[operation].b == 'k'; }
bool splits_m(ferry_gemm_operation operation) { return splits(operation, 'm'); }
bool splits_n(ferry_gemm_operation operation) { return splits(operation, 'n'); }
bool splits_k(ferry_gemm_operation operation) { return splits(operation, 'k'); }

std::string describe(const Problem& p) {
  const ferry_tuning& t = p.tuning;
  std::string text = fmt::format("{} {}x{}x{}", kRules[p.operation].name, p.m, p.n, p.k);
  const auto add = [&](const char* name, int64_t value) {
    if (value != 0) text += fmt::format(" {}={}", name, value);
  };
  add("f16", p.dtype);
  add("kn", p.layout);
  add("padding", p.padding);
  add("offset", p.offset);
  add("bias", p.bias);
  add("gathered", p.gathered);
  add("real", p.real);
  add("swiglu", p.swiglu);
  add("device_heap", p.a == Place::kDeviceHeap);
  add("host_heap", p.a == Place::kHostHeap);
  add("c_device_heap", p.c == Place::kDeviceHeap);
  add("c_host_heap", p.c == Place::kHostHeap);
  add("counts", !p.m_counts.empty() || !p.n_counts.empty() || !p.k_counts.empty());
  add("gemm", t.gemm);
  add("mover", t.mover);
  add("mover_units", t.mover_units);
  add("issuer", t.issuer);
  add("form", t.form);
  add("direction", t.direction);
  add("route", t.route);
  add("phases", t.phases);
  add("k_slices", t.k_slices);
  add("chunk_bytes", t.chunk_bytes);
  add("tile_m", t.tile_m);
  add("tile_n", t.tile_n);
  add("group_m", t.group_m);
  return text;
}

Block block_of_a(const Problem& p, int ranks, int rank) {
  const char split = kRules[p.operation].a;
  return {part_of(counts_of(p.m, p.m_counts, ranks), rank, split == 'm'),
          part_of(counts_of(p.k, p.k_counts, ranks), rank, split == 'k')};
}

Block block_of_b(const Problem& p, int ranks, int rank) {
  const char split = kRules[p.operation].b;
  return {part_of(counts_of(p.n, p.n_counts, ranks), rank, split == 'n'),
          part_of(counts_of(p.k, p.k_counts, ranks), rank, split == 'k')};
}

Block block_of_c(const Problem& p, int ranks, int rank) {
  const char split = kRules[p.operation].c;
  return {part_of(counts_of(p.m, p.m_counts, ranks), rank, split == 'm'),
          part_of(counts_of(p.n, p.n_counts, ranks), rank, split == 'n')};
}

Frame output_frame(const Problem& problem, int64_t rows, int64_t columns) {
  return {rows, columns, columns + problem.padding, kGuardElements + problem.offset,
          kGuardElements};
}

Elements Frame::blank() const {
  Elements guards(elements(), kHalfNan);
  return guards;
}

Gemm::Gemm(World& world, Problem problem)
    : world_(world),
      problem_(std::move(problem)),
      k_counts_(counts_of(problem_.k, problem_.k_counts, world.ranks())),
      b_block_(block_of_b(problem_, world.ranks(), world.rank())),
      a_frame_(a_frame(world.rank())),
      b_frame_(problem_.layout == FERRY_LAYOUT_NK
                   ? input_frame(problem_, b_block_.rows.count, b_block_.columns.count)
                   : input_frame(problem_, b_block_.columns.count, b_block_.rows.count)),
      up_frame_{b_frame_.rows, b_frame_.columns, b_frame_.ld + 8, b_frame_.before, 0},
      bias_frame_(input_frame(problem_, problem_.bias ? 1 : 0, b_block_.rows.count)),
      c_frame_(c_frame(world.rank())),
      gathered_frame_(output_frame(problem_, problem_.gathered ? problem_.m : 0, problem_.k)),
      a_(world, bytes_of_a(problem_, a_frame_), problem_.a),
      b_(world, bytes_of(b_frame_)),
      up_(world, problem_.swiglu ? bytes_of(up_frame_) : 0),
      bias_(world, bytes_of(bias_frame_)),
      c_(world, bytes_of(c_frame_), problem_.c),
      gathered_(world, problem_.gathered ? bytes_of(gathered_frame_) : 0) {
  world.owner().note(describe(problem_));
  problem_.tuning.size = sizeof(ferry_tuning);
  if (!problem_.any_mover)
    problem_.tuning.mover = std::max<int32_t>(problem_.tuning.mover, FERRY_MOVER_ENGINE);
  const auto [first_n, n] = b_block_.rows;
  const uint64_t seed = kSeedOfB + problem_.weights;
  b_values_ = transposed(values(seed, {b_block_.rows, {0, problem_.k}}), n, problem_.k);
  const std::vector<float> own = values(seed, b_block_);
  b_.write(framed(b_frame_, problem_.layout == FERRY_LAYOUT_NK
                                ? own
                                : transposed(own, n, b_block_.columns.count)));
  bias_values_ = problem_.bias ? values(kSeedOfBias + problem_.weights, {{0, 1}, {first_n, n}})
                               : std::vector<float>(n);
  bias_.write(framed(bias_frame_, bias_values_));
  if (!problem_.swiglu) return;
  const std::vector<float> up = values(kSeedOfUp, b_block_);
  up_values_ = transposed(up, n, problem_.k);
  up_.write(framed(up_frame_, up));
}

// A heap block has one size on every rank, so guards make up for a smaller matrix.
Frame Gemm::c_frame(int rank) const {
  const Block block = c_block(rank);
  Frame frame = output_frame(problem_, block.rows.count, block.columns.count);
  if (problem_.c == Place::kOrdinary) return frame;
  frame.after += static_cast<int64_t>(output_frame(problem_, problem_.m, problem_.n).elements() -
                                      frame.elements());
  return frame;
}

Gemm::Written Gemm::written_at(int rank) const {
  const Frame all = c_frame(rank);
  if (!world_.has_passive_peers() || moves_a(problem_.operation)) return {c_block(rank), all};
  // The same buffer, with every other row among the guards.
  const Part rows = a_block(world_.rank()).rows;
  Frame part{rows.count, all.columns, all.ld, all.before, 0};
  if (rows.count * all.columns > 0) part.before += rows.first * all.ld;
  part.after = static_cast<int64_t>(all.elements() - part.elements());
  return {{rows, c_block(rank).columns}, part};
}

Frame Gemm::a_frame(int rank) const {
  const Block block = a_block(rank);
  Frame frame = input_frame(problem_, block.rows.count, block.columns.count);
  // In the heap, a leading dimension that is given must be equal on every rank.
  if (problem_.a != Place::kOrdinary && problem_.padding != 0 && splits_k(problem_.operation)) {
    frame.ld = std::ranges::max(k_counts_) + problem_.padding;
  }
  return frame;
}

float Gemm::value(uint64_t seed, int64_t index) const {
  const uint64_t bits = mix(seed, index);
  if (!problem_.real) return static_cast<float>(bits % 5) - 2;
  const float uniform = static_cast<float>(bits >> 40) * 0x1p-23F - 1;
  return from_half(problem_.dtype, to_half(problem_.dtype, uniform));
}

// Of a matrix with K columns.
std::vector<float> Gemm::values(uint64_t seed, const Block& block) const {
  const auto [rows, columns] = block;
  std::vector<float> dense;
  dense.reserve(rows.count * columns.count);
  for (int64_t row = rows.first; row < rows.first + rows.count; ++row) {
    for (int64_t i = 0; i < columns.count; ++i) {
      dense.push_back(value(seed, row * problem_.k + columns.first + i));
    }
  }
  return dense;
}

Elements Gemm::framed(const Frame& frame, const std::vector<float>& dense) const {
  Elements elements = frame.blank();
  for (int64_t row = 0; row < frame.rows; ++row) {
    for (int64_t i = 0; i < frame.columns; ++i) {
      elements[frame.index(row, i)] = to_half(problem_.dtype, dense[row * frame.columns + i]);
    }
  }
  return elements;
}

ferry_gemm_args args_without_operands(const Problem& p) {
  return {.size = sizeof(ferry_gemm_args),
          .operation = p.operation,
          .m = p.m,
          .n = p.n,
          .k = p.k,
          .m_counts = p.m_counts.empty() ? nullptr : p.m_counts.data(),
          .n_counts = p.n_counts.empty() ? nullptr : p.n_counts.data(),
          .k_counts = p.k_counts.empty() ? nullptr : p.k_counts.data(),
          .dtype = p.dtype,
          .tuning = &p.tuning,
          .activation = p.swiglu ? FERRY_ACTIVATION_SWIGLU : FERRY_ACTIVATION_NONE};
}

ferry_gemm_args Gemm::args() const {
  const Problem& p = problem_;
  const auto ld = [](const Frame& frame) { return frame.ld == frame.columns ? 0 : frame.ld; };
  ferry_gemm_args args = args_without_operands(p);
  args.b_layout = p.layout;
  args.a = first_element(a_, a_frame_, p.a);
  args.lda = ld(a_frame_);
  args.b = first_element(b_, b_frame_);
  args.ldb = ld(b_frame_);
  args.bias = first_element(bias_, bias_frame_);
  args.c = first_element(c_, c_frame_, p.c);
  args.ldc = ld(c_frame_);
  args.gathered_a = first_element(gathered_, gathered_frame_);
  args.ld_gathered = p.gathered ? ld(gathered_frame_) : 0;
  args.up = p.swiglu ? first_element(up_, up_frame_) : nullptr;
  args.ld_up = p.swiglu ? up_frame_.ld : 0;
  return args;
}

ferry_plan_info Gemm::explain() const {
  const ferry_gemm_args arguments = args();
  ferry_plan_info plan{sizeof plan};
  require(ferry_gemm_explain(world_.get(), &arguments, &plan));
  return plan;
}

Elements Gemm::input(uint64_t seed, int rank) const {
  return framed(a_frame(rank), values(seed, a_block(rank)));
}

void Gemm::load(uint64_t seed) const {
  world_.owner().note(describe(problem_));
  a_.write(input(seed, world_.rank()));
  c_.write(c_frame_.blank());
  if (problem_.gathered) gathered_.write(gathered_frame_.blank());
  for (int peer = 0; world_.has_passive_peers() && peer < world_.ranks(); ++peer) {
    const bool gives = moves_a(problem_.operation);
    const Elements data = gives ? input(seed, peer) : c_frame_.blank();
    world_.copy(world_.peer_pointer((gives ? a_ : c_).at(), peer), data.data(),
                data.size() * sizeof(uint16_t));
    world_.synchronize();
  }
}

ferry_status Gemm::call(ferry_stream stream) const {
  const ferry_gemm_args arguments = args();
  return ferry_gemm(world_.get(), &arguments, stream);
}

bool guards_hold(const char* name, const Frame& frame, std::span<const uint16_t> found) {
  Elements rest(found.begin(), found.end());
  for (int64_t row = 0; row < frame.rows && frame.columns > 0; ++row) {
    std::fill_n(&rest[frame.index(row, 0)], frame.columns, kHalfNan);
  }
  if (rest == frame.blank()) return true;
  ADD_FAILURE() << "memory beside " << name << " was written";
  return false;
}

std::string Gemm::inexact_element(uint64_t seed, std::span<const uint16_t> found,
                                  const Written& written) const {
  const Problem& p = problem_;
  const int64_t n = b_block_.rows.count, first = written.block.columns.first - b_block_.rows.first;
  const auto rounded = [&](float x) { return from_half(p.dtype, to_half(p.dtype, x)); };
  const bool apart = sums(p.operation);
  for (int64_t row = 0; row < written.block.rows.count; ++row) {
    std::vector<float> total = bias_values_;
    for (int rank = 0; rank < (apart ? world_.ranks() : 1); ++rank) {
      const Part depth = part_of(k_counts_, rank, apart);
      std::vector<float> product(n);
      for (int64_t i = depth.first; i < depth.first + depth.count; ++i) {
        const float a = value(seed, (written.block.rows.first + row) * p.k + i);
        for (int64_t j = 0; j < n; ++j) product[j] += a * b_values_[i * n + j];
      }
      for (int64_t j = 0; j < n; ++j) total[j] += apart ? rounded(product[j]) : product[j];
    }
    for (int64_t j = 0; j < written.block.columns.count; ++j) {
      const float got = from_half(p.dtype, found[written.frame.index(row, j)]);
      if (got != rounded(total[first + j])) {
        return fmt::format("C[{}, {}] is {}, not {}", written.block.rows.first + row, j, got,
                           total[first + j]);
      }
    }
  }
  return "";
}

std::string Gemm::distant_element(uint64_t seed, std::span<const uint16_t> found,
                                  const Written& written) const {
  const Problem& p = problem_;
  const int64_t m = written.block.rows.count, n = b_block_.rows.count;
  const int64_t first = written.block.columns.first - b_block_.rows.first;
  const Elements a = framed({m, p.k, p.k}, values(seed, {written.block.rows, {0, p.k}}));
  const Elements b = framed({p.k, n, n}, b_values_);
  const Elements up = framed({p.swiglu ? p.k : 0, n, n}, up_values_);
  const Elements bias = framed({1, n, n}, bias_values_);
  return check_product(
             {.dtype = p.dtype,
              .b_layout = FERRY_LAYOUT_KN,
              .m = m,
              .n = written.block.columns.count,
              .k = p.k,
              .a = a.data(),
              .b = b.data() + first,
              .ldb = n,
              .bias = bias.data() + first,
              .c = &found[written.frame.before],
              .ldc = written.frame.ld,
              .k_counts = std::span(k_counts_).first(sums(p.operation) ? world_.ranks() : 0),
              .up = p.swiglu ? up.data() : nullptr})
      .mismatch;
}

bool Gemm::verify_c(uint64_t seed, std::span<const uint16_t> found) const {
  return verify_c(seed, found, written_at(world_.rank()));
}

bool Gemm::verify_c(uint64_t seed, std::span<const uint16_t> found, const Written& written) const {
  const std::string wrong = problem_.real || problem_.swiglu
                                ? distant_element(seed, found, written)
                                : inexact_element(seed, found, written);
  if (!wrong.empty()) ADD_FAILURE() << "with seed " << seed << ": " << wrong;
  return guards_hold("C", written.frame, found) && wrong.empty();
}

void Gemm::verify(uint64_t seed) const {
  verify_c(seed, c_.read<uint16_t>());
  const bool sent = world_.has_passive_peers() && !moves_a(problem_.operation);
  for (int peer = 0; sent && peer < world_.ranks(); ++peer) {
    SCOPED_TRACE(fmt::format("at passive rank {}", peer));
    Elements theirs(c_frame_.elements());
    world_.copy(theirs.data(), world_.peer_pointer(c_.at(), peer), c_.size());
    world_.synchronize();
    verify_c(seed, theirs, written_at(peer));
  }
  if (!problem_.gathered) return;
  EXPECT_TRUE(gathered_.read<uint16_t>() ==
              framed(gathered_frame_, values(seed, {{0, problem_.m}, {0, problem_.k}})))
      << "the gathered A, or a guard beside it, is wrong";
}

void Gemm::verify_spoiled() const {
  const auto spoiled = [](const Frame& frame) {
    Elements elements = frame.blank();
    for (int64_t row = 0; row < frame.rows && frame.columns > 0; ++row) {
      std::fill_n(&elements[frame.index(row, 0)], frame.columns, 0xFFFF);
    }
    return elements;
  };
  EXPECT_TRUE(c_.read<uint16_t>() == spoiled(c_frame_)) << "C of " << describe(problem_);
  EXPECT_TRUE(!problem_.gathered || gathered_.read<uint16_t>() == spoiled(gathered_frame_))
      << "the gathered A of " << describe(problem_);
}

void Gemm::run(uint64_t seed) const {
  load(seed);
  world_.run([&] { enqueue(); });
  verify(seed);
}

Series::Series(World& world, const Problem& problem, int most_calls)
    : world_(world),
      gemm_(world, problem),
      name_(describe(problem)),
      inputs_(world, gemm_.a().size() * (most_calls + 1)),
      results_(world, gemm_.c().size() * most_calls),
      most_calls_(most_calls) {
  gemm_.load(most_calls);
  Elements all(inputs_.size() / sizeof(uint16_t), kHalfNan);
  const size_t each = gemm_.a().size() / sizeof(uint16_t);
  for (int call = 0; call < most_calls; ++call) {
    std::ranges::copy(gemm_.input(call, world.rank()), all.data() + call * each);
  }
  inputs_.write(all);
  // The first copy within a device may load a kernel.
  world.copy(results_.at(), gemm_.c().at(), gemm_.c().size());
  world.copy(gemm_.a().at(), inputs_.at(most_calls * gemm_.a().size()), gemm_.a().size());
  world.synchronize();
}

void Series::step(const Graph& graph) { step_on(world_.stream(), graph); }

void Series::step_on(ferry_stream stream, const Graph& graph) {
  if (calls_ == most_calls_) give_up("the series is too long");
  const auto copy = [&](void* to, const void* from, size_t bytes) {
    if (bytes != 0) require(ferry_copy(world_.get(), to, from, bytes, stream));
  };
  world_.owner().note(fmt::format("{} call {} of {}", graph ? "replayed" : "eager", calls_, name_));
  const Buffer& a = gemm_.a();
  const Buffer& c = gemm_.c();
  copy(a.at(), inputs_.at(calls_ * a.size()), a.size());
  if (graph) {
    graph();
  } else {
    require(gemm_.call(stream));
  }
  copy(a.at(), inputs_.at(most_calls_ * a.size()), a.size());
  copy(results_.at(calls_ * c.size()), c.at(), c.size());
  ++calls_;
}

void Series::verify() const {
  world_.owner().note("the series of " + name_);
  EXPECT_GT(calls_, 0);
  const Elements all = results_.read<uint16_t>();
  const size_t each = gemm_.c().size() / sizeof(uint16_t);
  for (int call = 0; call < calls_; ++call) {
    if (!gemm_.verify_c(call, std::span(all).subspan(call * each, each))) return;
  }
}

std::vector<ferry_event> read_trace(World& world) {
  std::vector<ferry_event> events;
  const auto keep = [](void* list, const ferry_event* event) {
    static_cast<std::vector<ferry_event>*>(list)->push_back(*event);
  };
  require(ferry_trace_read(world.get(), keep, &events));
  return events;
}

std::vector<Problem> mixed_problems(int64_t ranks) {
  std::vector<Problem> problems{
      {.m = 9 * ranks, .n = 8 * ranks, .k = 64, .tuning = {.mover = FERRY_MOVER_ENGINE}},
      {.m = 7, .n = 8 * ranks + 1, .k = 33, .tuning = {.route = FERRY_ROUTE_RING}},
      {.m = 4 * ranks + 1,
       .n = 8 * ranks,
       .k = 128,
       .a = Place::kDeviceHeap,
       .tuning = {.direction = FERRY_DIRECTION_PULL, .k_slices = 2}},
      {.m = 2 * ranks, .n = 8 * ranks, .k = 64, .a = Place::kDeviceHeap}};
  for (Problem& problem : problems) {
    if (is_out_of_reach(problem.tuning)) problem.tuning = {.k_slices = problem.tuning.k_slices};
  }
  return problems;
}

void check_all(World& world, const std::vector<Problem>& problems) {
  for (uint64_t seed = 0; const Problem& problem : problems) Gemm(world, problem).run(seed++);
}

void check_series(World& world, const std::vector<Problem>& problems, int calls) {
  std::deque<Series> all = make_series(world, problems, calls);
  world.run([&] {
    for (int call = 0; call < calls; ++call) {
      world.jostle(call);
      all[call % all.size()].step();
    }
  });
  for (const Series& series : all) series.verify();
}

void check_replay(World& world, const std::vector<Problem>& problems, int calls) {
  std::deque<Series> all = make_series(world, problems, calls);
  world.owner().note("capturing");
  std::vector<Graph> graphs;
  graphs.reserve(all.size());
  for (const Series& series : all) {
    graphs.push_back(world.capture([&series] { series.gemm().enqueue(); }));
  }
  world.run([&] {
    for (int call = 0; call < calls; ++call) {
      world.jostle(call);
      // After the first replays each rank chooses for itself, so a replay also meets an eager call.
      const size_t turn = call / all.size();
      const bool eager = turn > 0 && (turn + world.rank()) % 3 == 1;
      all[call % all.size()].step(eager ? Graph() : graphs[call % all.size()]);
    }
  });
  for (const Series& series : all) series.verify();
}

}  // namespace ferry::conformance
