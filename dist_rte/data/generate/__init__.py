"""Generators of seeded graphs of any size, which they stream to a folder of Parquet files."""

from dist_rte.data.generate.family import write_family
from dist_rte.data.generate.power_law import write_power_law

__all__ = ["write_family", "write_power_law"]
