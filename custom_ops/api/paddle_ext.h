/* The C interface of paddle_ext's engine, libpaddle_ext.so. It needs neither Paddle nor Python.
 *
 * A function that fails returns NULL or false, and pext_last_error() then says why. None throws,
 * prints or exits. Any number of threads may call any of them at once, on one session too. */
#ifndef PADDLE_EXT_H
#define PADDLE_EXT_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#ifdef __cplusplus
extern "C" {
#endif

/* Of this thread's last failure. The text lasts until its next one. */
const char* pext_last_error(void);
/* Its errno: ENOMEM, ECANCELED, that of a file which cannot be opened, or otherwise EINVAL. */
int pext_last_error_code(void);

/* The defaults of sessions, and the settings of the ops in Paddle. At first they are one thread,
 * and the best instruction set that the environment variable PADDLE_EXT_CPU_ISA allows. */
bool pext_set_default_threads(int threads);
bool pext_cap_default_instruction_set(const char* best);
const char* pext_default_instruction_set(void);

/* A member that is zero takes its default. */
typedef struct {
  int threads;                 /* of one run, from 1 to 1024; results do not depend on it */
  const char* instruction_set; /* the best to use: avx512_vnni, avx512, avx_vnni, avx2, baseline */
  bool (*is_cancelled)(void*); /* asked every few milliseconds, on the thread that called */
  void* is_cancelled_argument;
  double least_seconds_between_asking; /* for an is_cancelled that is slow, or takes a lock */
} pext_options;

typedef enum { PEXT_FLOAT32, PEXT_INT32, PEXT_INT64, PEXT_BOOL } pext_type;

enum { PEXT_MAX_RANK = 8 };

/* Dense and row-major. In a description, data is NULL, and a size of -1 is any. */
typedef struct {
  const char* name;
  pext_type type;
  int rank;
  int64_t shape[PEXT_MAX_RANK];
  void* data;
} pext_tensor;

typedef struct pext_session pext_session;

/* Both read what paddle_ext.export wrote, which they need no longer once they return. `options` may
 * be NULL. */
pext_session* pext_open_file(const char* path, const pext_options* options);
pext_session* pext_open_bytes(const void* bytes, size_t size, const pext_options* options);
void pext_close(pext_session*);

/* Descriptions, which last as long as the session. Each stores their number in `count`. */
const pext_tensor* pext_inputs(const pext_session*, size_t* count);
const pext_tensor* pext_outputs(const pext_session*, size_t* count);

/* Takes the inputs in their order, whatever their names, and fills in the outputs. Give the data of
 * each output to pext_free. */
bool pext_run(pext_session*, const pext_tensor* inputs, size_t input_count, pext_tensor* outputs,
              size_t output_count);
/* The same, with threads and a cancellation for this run alone. A member that is zero takes the
 * session's, and the instruction set always does. */
bool pext_run_with(pext_session*, const pext_options* options, const pext_tensor* inputs,
                   size_t input_count, pext_tensor* outputs, size_t output_count);
/* Frees the memory that earlier runs worked in. */
void pext_release_scratch(pext_session*);
void pext_free(void* data);

#ifdef __cplusplus
}
#endif

#endif
