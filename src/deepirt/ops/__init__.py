"""A folder for each operation: `__init__` chooses among its `reference`, `cpu` and `triton`."""
