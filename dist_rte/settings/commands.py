"""The settings of the commands `prepare`, `inspect`, `tune` and `report`."""

from typing import Literal

from pydantic import Field

from dist_rte.settings import Settings
from dist_rte.settings.data import HierarchySettings, ReadingSettings, SplitSettings
from dist_rte.settings.section import Section

_LEAST_SAMPLE = 1000


class PreparationSettings(HierarchySettings, ReadingSettings):
    """The settings of `dist-rte prepare`, other than its seed and its memory."""

    task: Literal["links", "hierarchy"] = Settings.model_fields["task"]  # type: ignore[assignment]
    holdout: float | None = Settings.model_fields["holdout"]  # type: ignore[assignment]


class InspectionSettings(SplitSettings, PreparationSettings):
    """The settings of `dist-rte inspect`."""

    sample_triples: int = Field(default=1_000_000, ge=_LEAST_SAMPLE)
    """In a graph with more triples than this, degrees, symmetry and curvature come from samples."""
    seed: int = Settings.model_fields["seed"].default
    """Seeds the samples."""
    prepare_memory_mb: int = Settings.model_fields["prepare_memory_mb"]  # type: ignore[assignment]


class SearchSettings(Section):
    """The limits on a search by `dist-rte tune`."""

    budget_seconds: float = Field(default=600, gt=0)
    """How long to search, over all jobs on this study. Preparing the data is not counted."""
    trials: int | None = Field(default=None, ge=1)
    """End sooner, once the study has this many trials."""
    sample_triples: int = Field(default=1_000_000, ge=_LEAST_SAMPLE)
    """In a graph with more triples than this, trials train on a sample of this size."""


class TuningSettings(Settings, SearchSettings):
    """The settings of `dist-rte tune`. A training setting that is given stays fixed, and is not searched."""


class ReportSettings(Section):
    """The settings of `dist-rte report`."""

    split: Literal["valid", "test"] | None = None
    """The triples for metrics and examples. By default test if all runs have finished, and else valid."""
    triples: int | None = Field(default=None, ge=0)
    """The most triples to rank for the metrics by relation. By default 200 to 100,000: the more entities,
    the fewer. Of a hierarchy, the most entities whose ancestors are ranked. With 0, nothing is ranked."""
    entities: int | None = Field(default=None, ge=1, le=100_000)
    """How many entities the picture shows. By default the 5,000 best connected, or the 20,000 with the most
    descendants in a hierarchy."""
    workers: int | None = Field(default=None, ge=1, le=4096)
    """Ray actors that share the ranking. By default one, or in a Ray job what the cluster can hold."""
