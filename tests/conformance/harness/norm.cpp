#include "tests/conformance/harness/norm.hpp"

#include <bit>
#include <cmath>
#include <cstring>

#include "kernels/common/fp8.hpp"
#include "tests/conformance/harness/collective.hpp"
#include "tests/conformance/harness/gemm_methods.hpp"

namespace ferry::conformance {
namespace {

enum RowKind { kZeroRow = 2, kCancellingRow = 4, kNanRow = 5, kInfiniteRow = 7, kRowKinds = 11 };

int kind_of_row(int64_t row, int seed) { return static_cast<int>((row + seed) % kRowKinds); }

double scale_of_row(ferry_dtype dtype, int64_t row, int seed) {
  if (kind_of_row(row, seed) == kZeroRow) return 0;
  const auto draw = static_cast<int>(mix(seed, row) % 81);
  return std::ldexp(1.0, dtype == FERRY_F16 ? draw / 4 - 14 : draw - 40);
}

// In [-1, 1), with so many bits.
double draw_value(uint64_t seed, int64_t index, int bits) {
  return std::ldexp(static_cast<double>(mix(seed, index) >> (64 - bits)), 1 - bits) - 1;
}

ferry::Elements draw_values(ferry_dtype dtype, int64_t count, uint64_t seed, int bits) {
  ferry::Elements values(dtype, count);
  for (int64_t i = 0; i < count; ++i) values.set(i, draw_value(seed, i, bits));
  return values;
}

ferry::Elements draw_rows(const NormCase& problem, int64_t columns, int seed, int stream,
                          int bits) {
  ferry::Elements values(problem.dtype, problem.rows * columns);
  for (int64_t row = 0; row < problem.rows; ++row) {
    const double scale = scale_of_row(problem.dtype, row, seed);
    for (int64_t i = row * columns; i < (row + 1) * columns; ++i)
      values.set(i, scale * draw_value(mix(seed, stream), i, bits));
  }
  return values;
}

}  // namespace

std::vector<NormCase> every_norm_method() {
  std::vector<NormCase> cases{{}, {.k = 1}};
  for (const Variant& variant : every_variant()) {
    if (variant.operation == FERRY_ALL_REDUCE) cases.push_back({.tuning = variant.tuning});
  }
  for (const Method& method : methods_of(FERRY_GEMM_AR)) {
    cases.push_back({.k = 1, .tuning = method.apply({}).tuning});
  }
  return cases;
}

NormCall::NormCall(World& world, const NormCase& problem) : world_(world), case_(problem) {
  const int64_t rows = case_.rows, columns = case_.columns,
                size = ferry::Elements::width_of(case_.dtype);
  const int64_t k = ferry_split(case_.k, world.ranks(), world.rank(), nullptr);
  const bool fused = case_.k > 0, quantises = case_.quantize != 0;
  case_.tuning.size = sizeof case_.tuning;
  residual_ = add(rows, columns, size);
  weight_ = add(1, columns, size);
  total_ = case_.in_place ? residual_ : add(rows, columns, size);
  normed_ = add(rows, columns, quantises ? 1 : size, fused ? case_.gap : 0);
  scales_ = add(quantises ? rows : 0, 1, sizeof(float));
  bias_ = add(case_.bias ? 1 : 0, columns, size);
  // Every rank takes as much of the heap as rank 0.
  const int64_t spare = ferry_split(case_.k, world.ranks(), 0, nullptr) - k;
  const int64_t operand_size = case_.operands != 0 ? 1 : size;
  b_ = add(columns, k, operand_size, spare);
  operand_scales_ = add(case_.operands != 0 ? 1 : 0, 1 + rows, sizeof(float));
  input_ = case_.in_place && !fused && !quantises
               ? normed_
               : add(rows, fused ? k : columns, operand_size, spare);
  buffer_ = std::make_unique<Buffer>(world, bytes_, case_.place);

  const auto at = [&](const Array& array) {
    return array.rows * array.width > 0 ? buffer_->at(array.offset) : nullptr;
  };
  norm = {sizeof norm, at(residual_),     at(weight_),    at(total_),
          1e-6F,       case_.unit_offset, case_.quantize, reinterpret_cast<float*>(at(scales_))};
  collective = {.size = sizeof collective,
                .operation = FERRY_ALL_REDUCE,
                .dtype = case_.dtype,
                .count = rows * columns,
                .input = at(input_),
                .output = at(normed_),
                .row_length = columns,
                .tuning = &case_.tuning,
                .norm = &norm};
  gemm = {.size = sizeof gemm,
          .operation = FERRY_GEMM_AR,
          .m = rows,
          .n = columns,
          .k = case_.k,
          .dtype = case_.dtype,
          .a = at(input_),
          .lda = k + spare,
          .b = at(b_),
          .ldb = k + spare,
          .bias = at(bias_),
          .c = at(normed_),
          .ldc = columns + case_.gap,
          .tuning = &case_.tuning,
          .average = case_.average,
          .norm = &norm};
  if (const auto* scales = reinterpret_cast<const float*>(at(operand_scales_))) {
    gemm.a_dtype = gemm.b_dtype = case_.operands;
    gemm.b_scales = {scales, FERRY_SCALING_TENSOR};
    gemm.a_scales = {scales + 1, FERRY_SCALING_ROWS};
  }
  const ferry_tuning& tuning = case_.tuning;
  world.owner().note(fmt::format(
      "a norm of {} x {}, k {}, {}, quantize {}, skew {}, in place {}, mover {}, issuer {}, form "
      "{}, direction {}, {} units, chunks of {}",
      rows, columns, case_.k, dtype_name(case_.dtype), case_.quantize, case_.skew, case_.in_place,
      tuning.mover, tuning.issuer, tuning.form, tuning.direction, tuning.mover_units,
      tuning.chunk_bytes));
}

NormCall::Array NormCall::add(int64_t rows, int64_t columns, int64_t element_bytes, int64_t gap) {
  constexpr size_t kApart = 256;
  const Array array{bytes_ + kApart + case_.skew * element_bytes, static_cast<size_t>(rows),
                    static_cast<size_t>(columns * element_bytes),
                    static_cast<size_t>((columns + gap) * element_bytes)};
  bytes_ = (array.offset + array.rows * array.pitch) / kApart * kApart + 2 * kApart;
  return array;
}

void NormCall::put(const Array& array, const ferry::Elements& values) {
  for (size_t row = 0; row < array.rows; ++row) {
    std::memcpy(&image_[array.offset + row * array.pitch], values.at(0) + row * array.width,
                array.width);
  }
}

void NormCall::put_operands(const ferry::Elements& a, const ferry::Elements& b, int seed) {
  if (case_.operands == 0) {
    put(input_, a);
    put(b_, b);
    return;
  }
  // B's is the first.
  ferry::Elements scales(FERRY_F32, 1 + case_.rows);
  scales.set(0, 1);
  for (int64_t row = 0; row < case_.rows; ++row) {
    const double scale = scale_of_row(case_.dtype, row, seed);
    scales.set(1 + row, scale != 0 ? scale : 1);
  }
  put(operand_scales_, scales);
  const auto encode = [&](const Array& array, const ferry::Elements& values, size_t scale_step) {
    const Fp8Format format = Fp8Format::of(static_cast<ferry_dtype>(case_.operands));
    for (size_t i = 0; i < array.rows * array.width; ++i) {
      const size_t row = i / array.width;
      image_[array.offset + row * array.pitch + i % array.width] =
          to_fp8(format, values.get(i) / scales.get((1 + row) * scale_step));
    }
  };
  encode(input_, a, 1);
  encode(b_, b, 0);
}

ferry::Elements NormCall::draw_term(int rank, int seed) const {
  ferry::Elements term = draw_rows(case_, case_.columns, seed, rank, 24);
  for (int64_t row = rank; row < case_.rows && case_.columns > 0; row += world_.ranks()) {
    if (kind_of_row(row, seed) == kNanRow) term.set((row + 1) * case_.columns - 1, NAN);
  }
  return term;
}

// Returns the rank's product, as it is rounded.
ferry::Elements NormCall::multiply(int rank, int seed) {
  const int64_t k = ferry_split(case_.k, world_.ranks(), rank, nullptr);
  ferry::Elements a = draw_rows(case_, k, seed, rank, 5);
  for (int64_t row = 0; row < case_.rows && rank == 0; ++row) {
    if (kind_of_row(row, seed) == kNanRow) a.set(row * k, NAN);
  }
  const ferry::Elements b = draw_values(case_.dtype, case_.columns * k, mix(seed, 200 + rank), 5);
  if (rank == world_.rank()) put_operands(a, b, seed);
  const double divisor = case_.average ? std::bit_ceil<unsigned>(world_.ranks()) : 1;
  // A lone rank adds the bias before it rounds.
  ferry::Elements product(world_.ranks() > 1 ? case_.dtype : FERRY_F32, case_.rows * case_.columns);
  std::vector<float> weights(b.size()), factors(k);
  for (int64_t i = 0; i < b.size(); ++i) weights[i] = b.get(i);
  for (int64_t row = 0; row < case_.rows; ++row) {
    for (int64_t i = 0; i < k; ++i) factors[i] = a.get(row * k + i);
    for (int64_t column = 0; column < case_.columns; ++column) {
      float sum = 0;
      for (int64_t i = 0; i < k; ++i) sum += factors[i] * weights[column * k + i];
      product.set(row * case_.columns + column, sum / divisor);
    }
  }
  return product;
}

void NormCall::load(int seed) {
  const int64_t columns = case_.columns, count = case_.rows * columns;
  const int ranks = world_.ranks();
  image_ = random_bytes(seed, bytes_);
  std::vector sums(count, -0.0F);
  for (int rank = 0; rank < ranks; ++rank) {
    const ferry::Elements term = case_.k > 0 ? multiply(rank, seed) : draw_term(rank, seed);
    if (case_.k == 0 && rank == world_.rank()) put(input_, term);
    for (int64_t i = 0; i < count; ++i) sums[i] += term.get(i);
  }
  const ferry::Elements bias = draw_values(case_.dtype, columns, mix(seed, 100), 5);
  const float factor =
      case_.average ? static_cast<float>(std::bit_ceil<unsigned>(ranks)) / static_cast<float>(ranks)
                    : 1;
  for (float& sum : sums) sum *= factor;
  sums_ = ferry::Elements(case_.dtype, count);
  inputs_ = {draw_rows(case_, columns, seed, 101, 24),
             draw_values(case_.dtype, columns, mix(seed, 102), 24)};
  for (int64_t i = 0; i < count; ++i) {
    sums_.set(i, case_.bias ? sums[i] + bias.get(i % columns) : sums[i]);
    const int kind = kind_of_row(i / columns, seed);
    if (kind == kCancellingRow && i % 3 != 0) inputs_.residual.set(i, -sums_.get(i));
    if (kind == kInfiniteRow && i % columns == columns / 2) inputs_.residual.set(i, -INFINITY);
    // The sign of a zero product is up to the GEMM.
    if (case_.k > 0 && inputs_.residual.get(i) == 0) inputs_.residual.set(i, 0);
  }
  put(bias_, bias);
  put(residual_, inputs_.residual);
  put(weight_, inputs_.weight);
  buffer_->write(image_);
}

ferry_status NormCall::call() const {
  return case_.k > 0 ? ferry_gemm(world_.get(), &gemm, world_.stream())
                     : ferry_collective(world_.get(), &collective, world_.stream());
}

ferry_plan_info NormCall::explain() const {
  ferry_plan_info info{sizeof info};
  require(case_.k > 0 ? ferry_gemm_explain(world_.get(), &gemm, &info)
                      : ferry_collective_explain(world_.get(), &collective, &info));
  return info;
}

NormOutputs NormCall::read() const {
  Bytes found = buffer_->read();
  const auto take = [&](const Array& array) {
    std::string values;
    for (size_t row = 0, at = array.offset; row < array.rows; ++row, at += array.pitch) {
      values.append(reinterpret_cast<const char*>(&found[at]), array.width);
      std::memcpy(&found[at], &image_[at], array.width);
    }
    return values;
  };
  NormOutputs outputs{take(total_), take(normed_), take(scales_)};
  EXPECT_TRUE(same(found, image_)) << "outside the results";
  return outputs;
}

NormOutputs NormCall::verify() const {
  NormOutputs found = read();
  const uint64_t digest = std::hash<std::string>()(found.total + found.normed + found.scales);
  std::vector<uint64_t> digests(world_.ranks());
  world_.owner().all_gather(std::as_bytes(std::span(&digest, 1)),
                            reinterpret_cast<std::byte*>(digests.data()));
  if (world_.rank() == 0 || digest != digests[0]) {
    const Verdict verdict = check_norm(norm, sums_, inputs_, found);
    if (!verdict.ok()) give_up(verdict.mismatch);
  }
  if (digest != digests[0]) give_up("the bits differ from those of rank 0");
  return found;
}

void NormCall::verify_spoiled() const {
  const NormOutputs found = read();
  const char nan = case_.quantize == FERRY_E4M3FNUZ ? '\x80' : '\xff';
  EXPECT_EQ(found.total.find_first_not_of('\xff'), std::string::npos);
  EXPECT_EQ(found.normed.find_first_not_of(nan), std::string::npos);
  EXPECT_EQ(found.scales.find_first_not_of('\xff'), std::string::npos);
}

NormOutputs NormCall::run(int seed) {
  load(seed);
  world_.run([&] { require(call()); });
  return verify();
}

}  // namespace ferry::conformance
