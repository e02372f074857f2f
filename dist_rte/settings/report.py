"""The settings of a report."""

from typing import Literal

from pydantic import Field

from dist_rte.settings.section import Section


class ReportSettings(Section):
    split: Literal["valid", "test"] | None = None
    """The triples for metrics and examples. By default test if all runs have finished, and else valid."""
    triples: int | None = Field(default=None, ge=0)
    """The most triples to rank for the metrics by relation. By default 200 to 100,000: the more entities,
    the fewer. With 0, nothing is ranked."""
    entities: int = Field(default=5000, ge=1, le=100_000)
    """How many of the best-connected entities the picture shows."""
    workers: int | None = Field(default=None, ge=1, le=4096)
    """Ray actors that share the ranking. By default one, or in a Ray job what the cluster can hold."""
