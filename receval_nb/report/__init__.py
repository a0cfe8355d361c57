"""Reports: sections that show in JupyterLab, and the page and files made from them."""

from receval_nb.report.opening import across, reopen
from receval_nb.report.papers import cape, sten
from receval_nb.report.report import Report
from receval_nb.report.saved.verification import verify
from receval_nb.report.sections.data import data_section

__all__ = ["Report", "across", "cape", "data_section", "reopen", "sten", "verify"]
