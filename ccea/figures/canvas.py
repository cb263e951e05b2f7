"""Creation of figures and axes, and escaping of labels."""

import io
from typing import Any, Literal

from matplotlib import rc_context
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from domains.validation import format_mismatch

#: A figure's width: one column or the whole of a two-column page, a number of inches, or `None` for screen size.
Width = Literal["column", "page"] | float | None
_WIDTHS_INCHES = {"column": 3.3, "page": 6.9}


def resolve_width(width: Any, axes: Any) -> float:
    """Return `width` in inches. Raise `ValueError` if it is invalid, or if `axes` is given too."""
    if axes is not None:
        raise ValueError(format_mismatch("width", "None if axes is given, since its figure has a size", width))
    if width not in _WIDTHS_INCHES and not (isinstance(width, int | float) and 2 <= width <= 50):
        raise ValueError(format_mismatch("width", "'column', 'page' or 2 to 50 inches", width))
    return float(_WIDTHS_INCHES.get(width, width))


class StandaloneFigure(Figure):
    """A figure that is not registered with pyplot, but that notebooks still display."""

    def savefig(self, *arguments: Any, **options: Any) -> None:
        """Save as `Figure.savefig` does, with TrueType fonts, since publishers reject the default Type 3."""
        with rc_context({"pdf.fonttype": 42, "ps.fonttype": 42}):
            super().savefig(*arguments, **options)

    def _repr_png_(self) -> bytes:
        self.savefig(buffer := io.BytesIO(), format="png", dpi=110)
        return buffer.getvalue()


def escape_mathtext(text: object) -> str:
    """Return `text` with dollar signs escaped, so that matplotlib does not parse it as mathematics."""
    return str(text).replace("$", r"\$")


def get_or_create_axes(axes: Axes | None, size: tuple[float, float]) -> tuple[Figure, Axes]:
    """Return `axes` with its figure, or, if it is `None`, a new figure of `size` (width, height) inches."""
    if axes is None:
        axes = StandaloneFigure(size, dpi=150, layout="constrained").subplots()
    figure: Any = axes.get_figure(root=True)
    return figure, axes
