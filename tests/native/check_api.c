/* Uses the engine as a C server would, through its header alone.
 *
 * Arguments: prefixes. Each has the files .pext, .shape (of the input) and .expected
 * (the output, as Paddle computes it). */
#include <math.h>
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "paddle_ext.h"

#define CHECK(condition) \
  ((condition) ? (void)0 \
               : (printf("line %d: %s (%s)\n", __LINE__, #condition, pext_last_error()), exit(1)))
#define FAILS_WITH(call, words) CHECK(!(call) && strstr(pext_last_error(), words))

enum { kCallers = 3, kRuns = 2 };

typedef struct {
  void* data;
  size_t count;
} Items;

static Items read_items(const char* prefix, const char* suffix, size_t item_bytes) {
  char path[4096];
  snprintf(path, sizeof path, "%s%s", prefix, suffix);
  FILE* file = fopen(path, "rb");
  CHECK(file && fseek(file, 0, SEEK_END) == 0);
  Items items = {calloc(ftell(file) + 1, 1), ftell(file) / item_bytes};
  rewind(file);
  CHECK(fread(items.data, item_bytes, items.count, file) == items.count);
  fclose(file);
  return items;
}

static size_t count_of(const pext_tensor* tensor) {
  size_t count = 1;
  for (int i = 0; i < tensor->rank; ++i) count *= tensor->shape[i];
  return count;
}

static Items file;
static pext_tensor x, on_one_thread;

static pext_session* open_with(pext_options options) {
  return pext_open_bytes(file.data, file.count, &options);
}

static void* run_and_compare_bits(void* session) {
  for (int i = 0; i < kRuns; ++i) {
    pext_tensor y;
    CHECK(pext_run(session, &x, 1, &y, 1));
    CHECK(memcmp(y.data, on_one_thread.data, count_of(&y) * sizeof(float)) == 0);
    pext_free(y.data);
  }
  return NULL;
}

/* Two callers share a session, and a third has one with another count. */
static void check_callers_at_once(void) {
  pext_session* sessions[] = {open_with((pext_options){.threads = 3}),
                              open_with((pext_options){.threads = 2})};
  pthread_t callers[kCallers];
  for (int i = 0; i < kCallers; ++i)
    CHECK(pthread_create(&callers[i], NULL, run_and_compare_bits, sessions[i % 2]) == 0);
  for (int i = 0; i < kCallers; ++i) pthread_join(callers[i], NULL);
  pext_close(sessions[0]);
  pext_close(sessions[1]);
}

static bool read_flag(void* flag) { return *(bool*)flag; }

static void check_cancellation(pext_session* other) {
  bool is_cancelled = false;
  pext_session* session =
      open_with((pext_options){.is_cancelled = read_flag, .is_cancelled_argument = &is_cancelled});
  pext_tensor y;
  is_cancelled = true;
  FAILS_WITH(pext_run(session, &x, 1, &y, 1), "run: interrupted");
  run_and_compare_bits(other);
  is_cancelled = false;
  run_and_compare_bits(session);
  pext_close(session);
}

static void check_refusals(pext_session* session) {
  FAILS_WITH(open_with((pext_options){.threads = -1}), "threads must be from 1 to 1024, got -1");
  FAILS_WITH(open_with((pext_options){.instruction_set = "sse9"}), "got 'sse9'");
  FAILS_WITH(pext_open_bytes(file.data, file.count - 1, NULL), "damaged");
  FAILS_WITH(pext_open_file(NULL, NULL), "must not be NULL");
  pext_tensor y, wrong = x;
  size_t count = 1;
  CHECK(!pext_inputs(NULL, &count) && count == 0 && pext_outputs(session, NULL));
  FAILS_WITH(pext_run(session, NULL, 1, &y, 1), "must not be NULL");
  FAILS_WITH(pext_run(session, &x, 1, &y, 0), "has 1 inputs and 1 outputs, got 1 and 0");
  wrong.shape[1] = -5;
  FAILS_WITH(pext_run(session, &wrong, 1, &y, 1), "must have shape");
  wrong = x, wrong.data = NULL;
  FAILS_WITH(pext_run(session, &wrong, 1, &y, 1), "input 'x0' has no data");
  wrong.rank = 99;
  FAILS_WITH(pext_run(session, &wrong, 1, &y, 1), "input 'x0' must have 4 axes, got 99");
  wrong.type = PEXT_BOOL;
  FAILS_WITH(pext_run(session, &wrong, 1, &y, 1), "input 'x0' must be float32");
}

static void check_values(const pext_tensor* y, Items expected) {
  const float *ours = y->data, *theirs = expected.data;
  CHECK(count_of(y) == expected.count);
  float scale = 1e-3f;
  for (size_t i = 0; i < expected.count; ++i) scale = fmaxf(scale, fabsf(theirs[i]));
  for (size_t i = 0; i < expected.count; ++i) CHECK(fabsf(ours[i] - theirs[i]) <= 1e-4f * scale);
}

static void check(const char* prefix) {
  file = read_items(prefix, ".pext", 1);
  const Items shape = read_items(prefix, ".shape", sizeof(int64_t)),
              expected = read_items(prefix, ".expected", sizeof(float));
  pext_session* session = pext_open_bytes(file.data, file.count, NULL);
  CHECK(session);

  size_t count;
  CHECK(pext_outputs(session, &count)->type == PEXT_FLOAT32 && count == 1);
  x = *pext_inputs(session, &count);
  CHECK(count == 1 && x.rank == (int)shape.count && x.shape[0] == -1 && x.shape[1] > 0);
  memcpy(x.shape, shape.data, shape.count * sizeof(int64_t));
  float* values = x.data = malloc(count_of(&x) * sizeof(float));
  for (size_t i = 0; i < count_of(&x); ++i) values[i] = sinf(i);

  CHECK(pext_run(session, &x, 1, &on_one_thread, 1));
  check_values(&on_one_thread, expected);
  check_callers_at_once();
  check_cancellation(session);
  check_refusals(session);

  /* A session keeps its instruction set, whatever the default becomes. */
  CHECK(pext_cap_default_instruction_set("baseline"));
  CHECK(strcmp(pext_default_instruction_set(), "baseline") == 0);
  run_and_compare_bits(session);
  CHECK(pext_cap_default_instruction_set(NULL));

  pext_close(session);
  pext_free(on_one_thread.data);
  free(file.data), free(shape.data), free(expected.data), free(values);
}

int main(int count, char** prefixes) {
  for (int i = 1; i < count; ++i) check(prefixes[i]);
  printf("%d ok\n", count - 1);
}
