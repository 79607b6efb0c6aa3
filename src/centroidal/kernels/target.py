"""The processor that Numba compiles for, and the tile shape that suits its registers."""

from numba import config
from numba.core.codegen import get_host_cpu_features

_asked = config.CPU_FEATURES  # type: ignore[attr-defined]
_features = get_host_cpu_features() if _asked is None else _asked
_FEATURES = {name[1:] for name in _features.split(",") if name.startswith("+")}

# Rows in a tile. It meets four centres at once, and the accumulators must stay in registers:
# 16 of AVX-512's 32 (16 lanes each), 8 of AVX2's 16 (8 lanes), 16 of NEON's 32 (4 lanes).
TILE = 64 if "avx512f" in _FEATURES else 16

# The width of the instruction that adds four byte products to each lane, or 0 without one.
BYTE_DOT_BITS = 512 if "avx512vnni" in _FEATURES else 256 if "avxvnni" in _FEATURES else 0
