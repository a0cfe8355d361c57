"""Reports: sections that show in JupyterLab, and the page and files made from them."""

from receval_nb.report.data import data_section
from receval_nb.report.report import Report

__all__ = ["Report", "data_section"]
