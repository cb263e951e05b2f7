"""The DataFrame class of summary tables."""

import shutil

import pandas as pd

from ccea.tables.export import format_value

#: In characters. Narrower lines would leave little space beside the labels.
_MIN_LINE_WIDTH = 120


class SummaryFrame(pd.DataFrame):
    """A DataFrame that prints all of its columns, in several blocks if they do not fit on a line.

    pandas would omit the middle columns, and thus show `significant` without the sign of `difference`.
    """

    @property
    def _constructor(self) -> type["SummaryFrame"]:
        return SummaryFrame

    def __repr__(self) -> str:
        # As part of the index, the labels are repeated in each block.
        labels = [name for name in ("domain", "method", "baseline") if name in list(self.columns)]
        has_values = self.columns.is_unique and 0 < len(labels) < len(self.columns)
        frame = self.set_index(labels, append=True) if has_values else self
        return str(
            frame.to_string(
                line_width=max(shutil.get_terminal_size().columns, _MIN_LINE_WIDTH),
                max_rows=pd.get_option("display.max_rows"),
                float_format=pd.get_option("display.float_format") or format_value,
                sparsify=False,
            )
        )
