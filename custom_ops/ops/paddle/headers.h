// The headers of Paddle that every op needs, which our build compiles once. paddle/extension.h
// would take ten times as long.
#pragma once

#include "paddle/phi/api/ext/op_meta_info.h"
#include "paddle/phi/api/include/api.h"
#include "paddle/phi/core/dense_tensor.h"
#include "paddle/phi/core/enforce.h"
