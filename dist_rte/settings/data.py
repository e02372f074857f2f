"""The settings that say how triples are read."""

from dist_rte.settings.section import Section


class ReadingSettings(Section):
    pass
