from manyview.core.settings import Count, Section


class Settings(Section):
    bins: Count = 16
