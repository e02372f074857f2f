"""The settings that say how triples are read, and which run their training starts from."""

from dist_rte.settings.section import Section


class ReadingSettings(Section):
    pass


class GrowthSettings(Section):
    pass
