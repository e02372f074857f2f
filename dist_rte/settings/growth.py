"""The settings that say which run training starts from."""

from dist_rte.settings.section import Section


class GrowthSettings(Section):
    pass
