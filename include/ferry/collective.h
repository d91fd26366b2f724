/* Ferry's plain collectives. The rules at the top of <ferry/ferry.h> hold here too. */
#ifndef FERRY_COLLECTIVE_H_
#define FERRY_COLLECTIVE_H_

#include <ferry/ferry.h>
#include <ferry/norm.h>

#define FERRY_MAX_COUNT ((int64_t)1 << 40) /* elements of a whole vector */

#ifdef __cplusplus
extern "C" {
#endif

/* `count` is the length of the whole vector; "own" is the rank's part of it. */
typedef enum ferry_collective_operation {
  FERRY_ALL_GATHER = 0,    /* input [own]    output [count] */
  FERRY_ALL_TO_ALL = 1,    /* input [count]  output [ranks x own]: its part of each rank's input */
  FERRY_ALL_REDUCE = 2,    /* input [count]  output [count] */
  FERRY_REDUCE_SCATTER = 3 /* input [count]  output [own] */
} ferry_collective_operation;

/* Sums run in rank order in fp32 and round once, so their bits depend on nothing but the inputs.
 *
 * `input` and `output` are any memory that the device can reach, aligned to an element. In place,
 * the shorter is the rank's part of the longer, or both start together if the operation is an
 * all-reduce or an all-to-all. They must not overlap in any other way. Except in an all-reduce, a
 * buffer in the heap must be the same place on every rank. docs/operations.md has the rest. */
typedef struct ferry_collective_args {
  size_t size;
  int32_t operation; /* ferry_collective_operation */
  int32_t dtype;     /* ferry_dtype */
  int64_t count;
  /* Each rank's part, equal on every rank; by default as ferry_split() says. An all-reduce takes
   * none. For an all-to-all, counts[from * ranks + to] is what one rank sends another, and `count`
   * is the sum of them all. */
  const int64_t* counts;
  const void* input;
  void* output;
  /* The elements of a row: a norm needs it, and an all-gather takes 1 by default. Parts and
   * chunks are whole rows. */
  int64_t row_length;
  const ferry_tuning* tuning; /* optional */
  uint64_t tag; /* whatever else the ranks must agree on; tags that differ are a mismatch */
  const ferry_norm* norm; /* optional, for an all-reduce */
} ferry_collective_args;

/* The workspace that serves this call, with any tuning; and with the default split, the same call
 * with any smaller count. It reads neither the buffers nor the tuning, and of `norm` only
 * whether there is one. */
FERRY_API ferry_status ferry_collective_workspace(const ferry_collective_args* args, int32_t ranks,
                                                  size_t* bytes);

/* Collective. Once it has finished on the stream, no rank reads `input` any more. */
FERRY_API ferry_status ferry_collective(ferry_world* world, const ferry_collective_args* args,
                                        ferry_stream stream);

/* Collective. Starts an all-gather that runs beside the kernels that you enqueue before
 * ferry_finish(). They wait for its rows through <ferry/device.hpp>. */
FERRY_API ferry_status ferry_collective_begin(ferry_world* world, const ferry_collective_args* args,
                                              ferry_stream stream);

/* What ferry_collective() would do with these arguments. It runs nothing, and is not collective. */
FERRY_API ferry_status ferry_collective_explain(ferry_world* world,
                                                const ferry_collective_args* args,
                                                ferry_plan_info* info);

#ifdef __cplusplus
}
#endif

#endif /* FERRY_COLLECTIVE_H_ */
