"""All that reaches into Numba's private parts or into LLVM. pyproject.toml bounds Numba to the tested versions."""
