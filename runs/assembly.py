"""The study of Huang and Jin (2022): shaping fields and their gradients against the size of the team."""

import argparse

import pandas as pd

from ccea import CCEA, Campaign, export, rollout, sweep
from ccea.analysis import assembly as analysis
from ccea.figures import assembly as figures
from domains import LAssembly
from fitness_shaping import Field

FIELDS, CONTROL = ["P0", "P1", "P2", "P3", "P4", "P5"], "P0, picked by P3"

parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
parser.add_argument("--seeds", type=int, default=20)
parser.add_argument("--agents", type=int, nargs="+", default=[3, 5, 7, 9])
parser.add_argument("--fields", nargs="+", default=[*FIELDS, CONTROL], choices=[*FIELDS, CONTROL])
parser.add_argument("--gradients", type=float, nargs="*", default=[0.1, 0.3, 0.5, 0.7, 0.8, 1, 1.2, 1.4, 3, 10])
options = parser.parse_args()

learner = CCEA(generations=300, hidden=(8,), survival=0.5, mutation="gaussian")
output_directory = "results/assembly_ccea"
team_size_sweep = sweep(LAssembly(), agents=options.agents)
plotted_team_size = 5 if 5 in options.agents else options.agents[0]

fields = {name: Field("P0", pick_by=Field("P3")) if name == CONTROL else Field(name) for name in options.fields}
results = Campaign(team_size_sweep, fields, learner, options.seeds).run(f"{output_directory}/fields")
export(results.compare("distance"), results.folder / "distance.md")
export(results.pairs("distance"), results.folder / "pairs.md")
export(analysis.performance(results), results.folder / "performance.md")
figures.plot_angles(results.select(agents=plotted_team_size)).savefig(results.folder / "assembly_angles.png")
figures.plot_fields({name: Field(name) for name in FIELDS[1:]}).savefig(results.folder / "assembly_fields.png")

rows = []
for key in results.select(agents=plotted_team_size).keys:
    result = results.result(**key._asdict())
    pymunk_episode = rollout(LAssembly(agents=plotted_team_size, physics="pymunk"), result.team)
    rows.append(
        {
            "field": key.shaping,
            "G": result.score,
            "G in pymunk": pymunk_episode.score,
            "distance": result.metrics["distance"],
            "distance in pymunk": pymunk_episode.metrics["distance"],
        }
    )
export(pd.DataFrame(rows), results.folder / "teams.csv")
export(pd.DataFrame(rows).groupby("field", sort=False).mean(), results.folder / "in_pymunk.md")
if "P3" in fields:
    results.replay(agents=plotted_team_size, method="P3", seed=0).animate(results.folder / "assembly.gif", frames=40)

if options.gradients:
    results = Campaign(team_size_sweep, sweep(Field("P3"), gradient=options.gradients), learner, options.seeds).run(
        f"{output_directory}/gradients"
    )
    export(results.compare("distance"), results.folder / "distance.md")
    export(analysis.performance(results), results.folder / "performance.md")
    results.select(agents=plotted_team_size).plot_final("distance").savefig(results.folder / "assembly_gradients.png")
    figures.plot_performance(results.select(agents=plotted_team_size), "gradient").savefig(
        results.folder / "assembly_majority.png"
    )
    results.plot_sweep("gradient", "distance").savefig(results.folder / "assembly_team_size.png")
