#include "bench/cuda/link/baselines.hpp"

#include "runtime/world/simulation/thin_copies.hpp"

namespace ferry::bench {

Baselines::Baselines(const LinkCase& link)
    : link_(link),
      shape_(link.shape()),
      stream_(link.cuda.stream),
      own_(allocate<uint16_t>(shape_.moves_a() ? shape_.ranks * area(shape_.moving())
                                               : area(shape_.part(0)))) {
  for (int rank = 0; rank < shape_.ranks && shape_.moves_a(); ++rank) {
    stream_.copy(landing(rank), link.gemm.block(rank, LinkCase::kTimed),
                 shape_.words(shape_.part(rank).rows * shape_.moving().columns) * sizeof(uint16_t));
  }
}

void Baselines::copy(void* to, const void* from, int64_t elements, const Stream& stream) const {
  const uint64_t bytes = elements * sizeof(uint16_t);
  if (bytes != 0) stream.copy(to, from, thinned({to, from, bytes, 1}, link_.links).width);
}

// Rows land as in A. Columns land one rank's after another's, each as its owner has them.
uint16_t* Baselines::landing(int rank) const {
  const ferry_block part = shape_.part(rank);
  return own_.get() + shape_.words((shape_.fetches_rows() ? part.row : rank * part.rows) *
                                   shape_.moving().columns);
}

void Baselines::fetch(int version, int peer, const Stream& stream) const {
  copy(landing(peer), link_.gemm.block(peer, version),
       shape_.words(shape_.part(peer).rows * shape_.moving().columns), stream);
}

void Baselines::send(const ferry_block& block, int peer, const Stream& stream) const {
  copy(link_.gemm.block(peer), link_.c() + block.row * block.columns + block.column * block.rows,
       area(block), stream);
}

void Baselines::move_all(int version) const {
  for (int peer = 1; peer < shape_.ranks; ++peer) {
    shape_.moves_a() ? fetch(version, peer, stream_) : send(shape_.part(peer), peer, stream_);
  }
}

// The second stage of an all-reduce.
void Baselines::send_sums() const {
  for (int peer = 1; peer < shape_.ranks && shape_.sums() && shape_.replicated(); ++peer) {
    copy(link_.gemm.block(peer), own_.get(), area(shape_.part(0)), stream_);
  }
}

void Baselines::finish() const {
  if (shape_.sums()) link_.sum(own_.get(), link_.c());
  send_sums();
}

// Columns of A give a term of the product each.
void Baselines::multiply_on_arrival(int version) const {
  const int64_t n = shape_.own_n();
  side_.follow(stream_);
  for (int rank = 0; rank < shape_.ranks; ++rank) {
    if (rank != 0) {
      fetch(version, rank, side_);
      stream_.follow(side_);
    }
    const ferry_block part = shape_.part(rank);
    if (shape_.has_fp8()) {
      link_.product.multiply(landing(rank), part.rows, link_.c() + part.row * n, version, part.row);
      continue;
    }
    link_.cuda.cublas.multiply(shape_.dtype, part.rows, n, part.columns, landing(rank),
                               link_.product.b() + part.column, link_.c() + part.row * n,
                               {shape_.moving().columns, shape_.k, n}, part.column != 0);
  }
}

// The rank's own part comes last, as it need not travel. A product that goes to every peer whole is
// cut into as many blocks of rows as there are ranks.
void Baselines::multiply_and_send(int version) const {
  const int64_t n = shape_.own_n(), k = shape_.own_k();
  const bool to_all = shape_.replicated() && !shape_.sums();
  for (int owner = shape_.ranks - 1; owner >= 0; --owner) {
    ferry_block block = shape_.part(owner);
    if (to_all) block.rows = ferry_split(block.rows, shape_.ranks, owner, &block.row);
    const uint16_t* a = link_.product.a(version) + shape_.words(block.row * k);
    uint16_t* c = link_.c() + block.row * n + block.column;
    if (shape_.has_fp8()) {
      link_.product.multiply(a, block.rows, c, version, block.row);
    } else {
      link_.cuda.cublas.multiply(shape_.dtype, block.rows, block.columns, k, a,
                                 link_.product.b() + block.column * k, c, {k, k, n});
    }
    if (owner == 0 && !to_all) break;
    side_.follow(stream_);
    for (int peer = 1; peer < shape_.ranks; ++peer) {
      if (to_all || peer == owner) send(block, peer, side_);
    }
  }
  stream_.follow(side_);
  finish();
}

Contender Baselines::checked(const std::string& name, bool sums,
                             const std::function<void(int)>& enqueue) const {
  enqueue(LinkCase::kTimed);  // cuBLAS loads its kernels
  const auto poison_outputs = [this, sums] {
    poison(link_.c(), link_.product.c_elements(), stream_);
    if (sums) poison(own_.get(), area(shape_.part(0)), stream_);
  };
  const auto verify = [this, name, sums] {
    link_.product.verify(name, link_.c(), shape_.own_m(), LinkCase::kTimed, Sums::kRounded);
    const LinkCase::Expected result = link_.result();
    if (sums) link_.verify(name, own_.get(), {result.block, result.values, Sums::kRounded});
  };
  return link_.contender(name, {enqueue, poison_outputs, verify});
}

// They have no result, and the GPU's clock does not matter to them.
Contender Baselines::copies() const {
  const Graph graph = stream_.capture([&] {
    move_all(LinkCase::kTimed);
    send_sums();
  });
  return {"copies", [this, graph] { return stream_.time(graph); }};
}

Contender Baselines::cublas() const {
  return checked("cublas", false, [&](int version) {
    link_.product.multiply(link_.product.a(version), shape_.own_m(), link_.c(), version);
  });
}

Contender Baselines::serial() const {
  return checked("serial", shape_.sums(), [&](int version) {
    if (shape_.moves_a()) move_all(version);
    link_.product.multiply(shape_.fetches_rows() ? own_.get() : link_.product.a(version),
                           shape_.own_m(), link_.c(), version);
    if (!shape_.moves_a()) move_all(version);
    finish();
  });
}

Contender Baselines::pipelined() const {
  return checked("pipelined", shape_.sums(), [&](int version) {
    shape_.moves_a() ? multiply_on_arrival(version) : multiply_and_send(version);
  });
}

}  // namespace ferry::bench
