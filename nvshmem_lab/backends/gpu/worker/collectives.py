"""The host calls that wait for the other PEs, and in which nvshmem4py would keep the GIL.

The side channel has to be served meanwhile, or an interrupt would cost the arrays. Importing this
loads the library for nvshmem4py too.
"""

from __future__ import annotations

import ctypes

from cuda import pathfinder

_path = pathfinder.load_nvidia_dynamic_lib("nvshmem_host").abs_path
_library = ctypes.CDLL(_path or "libnvshmem_host.so.3")

malloc = ctypes.CFUNCTYPE(ctypes.c_void_p, ctypes.c_size_t)(("nvshmem_malloc", _library))
free = ctypes.CFUNCTYPE(None, ctypes.c_void_p)(("nvshmem_free", _library))
team_destroy = ctypes.CFUNCTYPE(None, ctypes.c_int32)(("nvshmem_team_destroy", _library))
barrier_all = ctypes.CFUNCTYPE(None)(("nvshmem_barrier_all", _library))
