"""Pages of charts that work offline."""

from gridfold.report.page import write_report

__all__ = ["write_report"]
