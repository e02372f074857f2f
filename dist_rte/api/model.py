"""`fit` and `load`, and the model that they return."""

import os
import posixpath
from collections.abc import Callable
from functools import partial
from typing import Any, Literal

from dist_rte.checkpoint.run import Run
from dist_rte.cluster.interface import Cluster, Job
from dist_rte.cluster.selection import open_cluster
from dist_rte.data.given import Data, source_of
from dist_rte.evaluation.foreign import read_foreign
from dist_rte.evaluation.hierarchy import refuse_link_options
from dist_rte.inference.batch import (
    BatchJob,
    FileQueries,
    NeighborQueries,
    ParentQueries,
    TriplesToClassify,
    TriplesToComplete,
    TriplesToScore,
    check_output,
)
from dist_rte.inference.coordinates import Coordinates
from dist_rte.inference.export import Format, export
from dist_rte.inference.prediction import AnswerOptions
from dist_rte.inference.tables import Names
from dist_rte.inference.trained import TrainedModel
from dist_rte.jobs.locations import PathLike, output_location, require_shared_access
from dist_rte.jobs.progress import watching
from dist_rte.jobs.supervision import Supervisor
from dist_rte.jobs.training import train
from dist_rte.recipes import layered
from dist_rte.resolution import resolve_for_evaluation, with_defaults
from dist_rte.settings import EvaluationSettings, ReadingSettings, ResourceSettings, Settings
from dist_rte.settings.data import HierarchyReading
from dist_rte.storage import Location
from dist_rte.training.worker import EvaluationJob


class Embedding(TrainedModel):
    """A trained model that can also be exported, be evaluated, and answer files, here or on a cluster."""

    def evaluate(self, data: Data | None = None, **options: Any) -> dict[str, Any]:
        """Return metrics on a held-out split, or on `data`. It takes the flags of `dist-rte evaluate`."""
        asked = EvaluationSettings.parse(options)
        if self.settings.task == "hierarchy":
            refuse_link_options(asked)
        foreign = None
        if data is not None:
            source = source_of(data)
            given = asked.model_dump(include=set(ReadingSettings.model_fields), exclude_unset=True)
            # Unlike queries, these rows are taken to be true, so a file of negatives must be refused.
            kind = HierarchyReading if self.settings.task == "hierarchy" else ReadingSettings
            reading = kind.parse(self.reading.for_queries(source, given).reading_choices())
            foreign = read_foreign(source, asked.split, self.graph, reading)
        return self._on_workers(
            asked, lambda _, settings: EvaluationJob(self.run, self.checkpoint, settings, asked, foreign)
        )

    def export(
        self,
        out: PathLike,
        format: Format = "parquet",
        coordinates: Coordinates = "ambient",
        *,
        skip_unfit_names: bool = False,
    ) -> list[str]:
        """Write to a folder as `dist-rte export` does, and return the files' paths."""
        return list(map(str, export(self, output_location(out), format, coordinates, skip_unfit_names)))

    def score_file(
        self,
        triples: PathLike,
        out: PathLike,
        *,
        side: Literal["head", "tail"] | None = None,
        workers: int | None = None,
        **reading: Any,
    ) -> int:
        """Write the triples with their scores to a Parquet file, and return the number of rows."""
        source = Location.of(triples)
        return self.answer(
            TriplesToScore(source, self.reading.for_queries(source, reading), side), out, workers
        )

    def classify_file(
        self, triples: PathLike, out: PathLike, *, workers: int | None = None, **reading: Any
    ) -> int:
        """Write what `classify` gives to a Parquet file, and return the number of rows."""
        source = Location.of(triples)
        return self.answer(TriplesToClassify(source, self.reading.for_queries(source, reading)), out, workers)

    def predict_file(
        self,
        queries: PathLike,
        out: PathLike,
        *,
        top: int = 10,
        known: bool = False,
        type_constrained: bool = False,
        candidates: Names | None = None,
        workers: int | None = None,
        **reading: Any,
    ) -> int:
        """Write the answers to a Parquet file, and return their number. Each query has one blank."""
        source, options = Location.of(queries), AnswerOptions(top, known, type_constrained, candidates)
        questions = TriplesToComplete(source, self.reading.for_queries(source, reading, "queries"), options)
        return self.answer(questions, out, workers)

    def neighbors_file(
        self,
        names: PathLike,
        out: PathLike,
        *,
        top: int = 10,
        candidates: Names | None = None,
        workers: int | None = None,
        **reading: Any,
    ) -> int:
        """Write the neighbours of each name in a file to a Parquet file, and return the number of rows."""
        source, options = Location.of(names), AnswerOptions(top, candidates=candidates)
        questions = NeighborQueries(source, self.reading.for_queries(source, reading, "names"), options)
        return self.answer(questions, out, workers)

    def parents_file(
        self,
        names: PathLike,
        out: PathLike,
        *,
        top: int = 10,
        known: bool = True,
        candidates: Names | None = None,
        workers: int | None = None,
        **reading: Any,
    ) -> int:
        """Write the likeliest parents of each name in a file to a Parquet file, and return their number."""
        self.hierarchy_answers("parents")
        source, options = Location.of(names), AnswerOptions(top, known, candidates=candidates)
        questions = ParentQueries(source, self.reading.for_queries(source, reading, "names"), options)
        return self.answer(questions, out, workers)

    def answer(self, questions: FileQueries, out: PathLike, workers: int | None = None) -> int:
        """Write the answers to `out`, and return their number. Workers each hold a share of the entities."""
        folder = output_location(posixpath.dirname(os.fspath(out)) or ".")
        file = Location.of(out)
        check_output(file, questions.source)

        def plan(cluster: Cluster, settings: Settings) -> Job:
            require_shared_access(cluster, folder, None, ReadingSettings())
            return BatchJob(self.run, self.checkpoint, questions, file, settings.threads or 1)

        return self._on_workers(ResourceSettings.parse({"workers": workers}), plan)["rows"]

    def _on_workers(
        self, asked: ResourceSettings, plan: Callable[[Cluster, Settings], Job]
    ) -> dict[str, Any]:
        """Run a job on the workers that `asked` describes, with retries, and return its result.

        `plan` makes the job from the opened cluster and the resolved settings.
        """
        settings = resolve_for_evaluation(self.settings, asked)
        supervisor = Supervisor(settings.retries)
        with open_cluster(settings) as cluster:
            settings = with_defaults(settings, **cluster.size(settings, self.graph.partitions))
            job = plan(cluster, settings)
            return supervisor.run_with_retries(
                partial(cluster.run, job, self.run.manifest, settings, supervisor.channel)
            )


def fit(
    data: Data | None = None,
    out: PathLike | None = None,
    *,
    recipe: str | None = None,
    config: PathLike | None = None,
    **settings: Any,
) -> Embedding:
    """Train as `dist-rte train` does. Each of its flags is a keyword. Return the trained model."""
    given, explicit = layered(recipe, config, settings)
    with watching() as watch:
        run, _ = train(data, out, given, watch, explicit=explicit)
    return Embedding(run)


def load(run: PathLike) -> Embedding:
    """Return the model of a run's best epoch. Its parameters and names are read as they are needed."""
    return Embedding(Run(Location.of(run)))
