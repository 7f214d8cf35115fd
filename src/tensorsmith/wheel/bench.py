"""Compare wheels' inference speed."""

from tensorsmith.checks.bench import Comparison, Row, Settings, Timing, compare

__all__ = ["Comparison", "Row", "Settings", "Timing", "compare"]
