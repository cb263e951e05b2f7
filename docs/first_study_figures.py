"""Draw the figures of first_study.md, by running its examples."""

import re
from contextlib import chdir
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import numpy as np
from matplotlib.figure import Figure
from matplotlib.patches import Circle

import ccea
from fitness_shaping import D, Dpp, G

DOCS = Path(__file__).resolve().parent
namespace: dict[str, Any] = {}
with TemporaryDirectory() as temporary_directory, chdir(temporary_directory):
    exec("".join(re.findall(r"```python\n(.*?)```", (DOCS / "first_study.md").read_text(), re.DOTALL)), namespace)
    for name in ("paths", "curves"):
        (DOCS / f"figures/first_{name}.png").write_bytes(Path(f"{name}.png").read_bytes())

domain, positions = namespace["example"], np.array(namespace["positions"][0])
figure = Figure((7, 2.6), dpi=150, layout="constrained")
map_axes, table_axes = figure.subplots(1, 2, width_ratios=(3, 2))
for poi in domain.poi_positions:
    map_axes.add_patch(Circle(poi, domain.radius, facecolor="#F0E44255", edgecolor="#999999"))
    map_axes.text(poi[0], poi[1] + 4.4, "POI, value 6", ha="center", fontsize=9)
# Rovers at one POI are drawn farther apart than they are, so that their numbers can be read.
centres = np.array([*np.repeat(domain.poi_positions, (3, 2), 0), positions[-1]])
for number, position in enumerate(centres + 2.2 * (positions - centres), 1):
    map_axes.add_patch(Circle(position, 1.1, color="#0072B2"))
    map_axes.text(*position, str(number), color="white", ha="center", va="center", fontsize=9)
map_axes.set(xlim=(1, 29), ylim=(7, 21), aspect="equal")
methods = G(), D(), Dpp()
credit = np.transpose([ccea.credit(domain, method, [positions]) for method in methods])
cells = [[f"rover {number}", *(f"{value:g}" for value in row)] for number, row in enumerate(credit, 1)]
titles = ["fitness of", *(method.label for method in methods)]
table_axes.table(cells, colLabels=titles, loc="center", cellLoc="center", edges="horizontal").scale(1, 1.3)
for axes in (map_axes, table_axes):
    axes.axis("off")
figure.savefig(DOCS / "figures/credit.png")
