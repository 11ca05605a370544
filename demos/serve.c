/* Serves an exported file with neither Paddle nor Python, on made-up inputs.
 *
 *   cc demos/serve.c $(python -m paddle_ext flags) -o serve
 *   ./serve model.pext [SIZE]
 *
 * The batch is 1, and any other size that the model leaves open is SIZE, by default 224. */
#include <paddle_ext.h>
#include <stdio.h>
#include <stdlib.h>
#include <time.h>

static double milliseconds(void) {
  struct timespec now;
  clock_gettime(CLOCK_MONOTONIC, &now);
  return now.tv_sec * 1e3 + now.tv_nsec / 1e6;
}

static int failed(void) {
  fprintf(stderr, "%s\n", pext_last_error());
  return 1;
}

static void show(const pext_tensor* tensor) {
  printf("%s [", tensor->name);
  for (int axis = 0; axis < tensor->rank; ++axis)
    printf(axis ? ", %lld" : "%lld", (long long)tensor->shape[axis]);
  printf("]\n");
}

/* Zeros are valid in every type, and as ids. */
static pext_tensor zeros_like(pext_tensor tensor, int64_t open_size) {
  size_t count = 1;
  for (int axis = 0; axis < tensor.rank; ++axis) {
    if (tensor.shape[axis] < 0) tensor.shape[axis] = axis == 0 ? 1 : open_size;
    count *= tensor.shape[axis];
  }
  tensor.data = calloc(count, sizeof(int64_t));
  return tensor;
}

int main(int count, char** arguments) {
  if (count < 2 || count > 3) {
    fprintf(stderr, "usage: %s FILE.pext [SIZE]\n", arguments[0]);
    return 2;
  }
  const double start = milliseconds();
  pext_session* session = pext_open_file(arguments[1], NULL);
  if (!session) return failed();
  const double opened = milliseconds();

  size_t input_count, output_count;
  const pext_tensor* declared = pext_inputs(session, &input_count);
  pext_outputs(session, &output_count);
  pext_tensor* inputs = calloc(input_count + output_count, sizeof(pext_tensor));
  pext_tensor* outputs = inputs + input_count;
  for (size_t i = 0; i < input_count; ++i)
    inputs[i] = zeros_like(declared[i], count > 2 ? atoll(arguments[2]) : 224);

  if (!pext_run(session, inputs, input_count, outputs, output_count)) return failed();
  const double answered = milliseconds();
  for (size_t i = 0; i < output_count; ++i) show(&outputs[i]);
  printf("opened in %.1f ms, answered in %.1f ms\n", opened - start, answered - opened);

  for (size_t i = 0; i < input_count; ++i) free(inputs[i].data);
  for (size_t i = 0; i < output_count; ++i) pext_free(outputs[i].data);
  free(inputs);
  pext_close(session);
  return 0;
}
