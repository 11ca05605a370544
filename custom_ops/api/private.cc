// What our own Python asks of the engine, beside paddle_ext.h. It may change with any release.
#include "cpu/precision.h"

extern "C" bool paddle_ext_gains_from_integers(int depth, int columns) {
  return paddle_ext::cpu::gains_from_integers(depth, columns);
}
