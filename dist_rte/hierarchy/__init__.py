"""Hierarchies, such as taxonomies and ontologies: their structure, and the kernels that embed them."""

from dist_rte.hierarchy.structure import CycleError, Hierarchy

__all__ = ["CycleError", "Hierarchy"]
