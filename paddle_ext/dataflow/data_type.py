"""CANN's names for NumPy's dtypes."""

import numpy as np

DType = np.dtype

DT_BOOL = np.dtype("bool")
DT_DOUBLE = np.dtype("float64")
DT_FLOAT = np.dtype("float32")
DT_FLOAT16 = np.dtype("float16")
DT_INT8 = np.dtype("int8")
DT_INT16 = np.dtype("int16")
DT_INT32 = np.dtype("int32")
DT_INT64 = np.dtype("int64")
DT_STRING = np.dtype("str")
DT_UINT8 = np.dtype("uint8")
DT_UINT16 = np.dtype("uint16")
DT_UINT32 = np.dtype("uint32")
DT_UINT64 = np.dtype("uint64")
