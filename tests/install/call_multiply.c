/* One rank that calls the example of docs/c-api.md, and checks C. The elements are small integers,
 * whose sums bf16 holds exactly.
 *
 *   multiply RANK RANKS
 */
#include <ferry/ferry.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

int multiply(int rank, int ranks, int64_t m, int64_t n, int64_t k, const void* a, const void* b,
             void* c, ferry_stream stream);

enum { M = 37, N = 48, K = 24 };

typedef struct Matrices {
  uint16_t a[M][K], b[N][K], c[M * N];
} Matrices;

#ifdef __NVCC__
#include <cuda_runtime_api.h>

static void check(cudaError_t error) {
  if (error == cudaSuccess) return;
  fprintf(stderr, "%s\n", cudaGetErrorString(error));
  exit(1);
}

static Matrices* upload(Matrices* matrices, int rank) {
  int devices = 0;
  void* copy = NULL;
  check(cudaGetDeviceCount(&devices));
  check(cudaSetDevice(rank % devices));
  check(cudaMalloc(&copy, sizeof *matrices));
  check(cudaMemcpy(copy, matrices, sizeof *matrices, cudaMemcpyHostToDevice));
  check(cudaDeviceSynchronize());
  return copy;
}

static void download(Matrices* matrices, const Matrices* copy) {
  check(cudaMemcpy(matrices, copy, sizeof *matrices, cudaMemcpyDeviceToHost));
}
#else
#define upload(matrices, rank) (matrices)
#define download(matrices, copy) ((void)0)
#endif

static int element(int row, int i, int seed) { return (row * K + i + seed) * 37 % 1009 % 7 - 3; }

static uint16_t to_bf16(int integer) {
  const float value = (float)integer;
  uint32_t bits;
  memcpy(&bits, &value, sizeof bits);
  return (uint16_t)(bits >> 16);
}

int main(int argc, char** argv) {
  if (argc != 3) return 2;
  const int rank = atoi(argv[1]), ranks = atoi(argv[2]);
  int64_t first_row = 0, first_column = 0;
  const int64_t rows = ferry_split(M, ranks, rank, &first_row);
  const int64_t columns = ferry_split(N, ranks, rank, &first_column);

  static Matrices mine;
  memset(mine.c, 0xFF, sizeof mine.c);
  for (int i = 0; i < K; ++i) {
    for (int row = 0; row < rows; ++row) mine.a[row][i] = to_bf16(element(first_row + row, i, 0));
    for (int row = 0; row < columns; ++row)
      mine.b[row][i] = to_bf16(element(first_column + row, i, 5));
  }
  Matrices* device = upload(&mine, rank);
  if (multiply(rank, ranks, M, N, K, device->a, device->b, device->c, NULL)) return 1;
  download(&mine, device);

  int wrong = 0;
  for (int row = 0; row < M; ++row) {
    for (int column = 0; column < columns; ++column) {
      int sum = 0;
      for (int i = 0; i < K; ++i) sum += element(row, i, 0) * element(first_column + column, i, 5);
      wrong += mine.c[row * columns + column] != to_bf16(sum);
    }
  }
  printf("%d wrong\n", wrong);
  return wrong != 0;
}
