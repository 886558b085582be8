"""Pictures of results. They need matplotlib, which is imported only when one is drawn."""

from rpmodels.plots.pictures import check_picture, plot

__all__ = ["check_picture", "plot"]
