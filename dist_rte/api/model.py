"""`fit` and `load`, and the model that they return."""

from functools import partial
from typing import Any

from dist_rte.api.outputs import PathLike
from dist_rte.api.supervision import Supervisor
from dist_rte.api.training import train
from dist_rte.checkpoint.run import Run
from dist_rte.cluster.site import open_site
from dist_rte.evaluation.foreign import read_foreign
from dist_rte.inference.trained import TrainedModel
from dist_rte.recipes import layered
from dist_rte.settings import EvaluationSettings
from dist_rte.storage import Location
from dist_rte.training.resolution import resolve_for_evaluation, with_defaults
from dist_rte.training.worker import EvaluationJob


class Embedding(TrainedModel):
    """A trained model that can also be evaluated, here or on a cluster."""

    def evaluate(self, data: PathLike | None = None, **options: Any) -> dict[str, Any]:
        """The figures of `dist-rte evaluate`, whose options this takes."""
        asked = EvaluationSettings.parse(options)
        settings = resolve_for_evaluation(self.settings, asked)
        foreign = (
            None if data is None else read_foreign(Location.of(data), asked.split, self.graph, settings.seed)
        )
        supervisor = Supervisor(settings.retries)
        with open_site(settings) as site:
            settings = with_defaults(settings, **site.size(settings, self.graph.partitions))
            job = EvaluationJob(self.run, self.checkpoint, settings, asked, foreign)
            return supervisor.persist(partial(site.run, job, self.run.manifest, settings, supervisor.link))


def fit(
    data: PathLike | None = None,
    out: PathLike | None = None,
    *,
    recipe: str | None = None,
    config: PathLike | None = None,
    **settings: Any,
) -> Embedding:
    """Train as `dist-rte train` does. Each of its flags is a keyword."""
    run, _ = train(data, out, layered(recipe, config, settings))
    return Embedding(run)


def load(run: PathLike) -> Embedding:
    return Embedding(Run(Location.of(run)))
