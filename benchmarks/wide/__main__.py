"""Time every domain, method, learner and interface, and rank the rows by cost per operation relative to their group.

python benchmarks/wide [PATTERN]

Times are CPU time. The pattern `feature` selects the rows of `feature_rows.py`.
"""

import argparse
import re
import statistics
from itertools import chain, groupby

import feature_rows
import rows

#: A row that costs this many times its group's median needs a reason in docs/speed.md.
MAX_COST_RATIO = 3


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("pattern", nargs="?", default="", help="only the rows whose 'group: name' contains this")
    pattern, ranking = parser.parse_args().pattern, []
    all_rows = chain(
        rows.generate_method_rows(),
        rows.generate_size_rows(),
        rows.generate_interface_rows(),
        feature_rows.generate_rows(),
    )
    selected_rows = (row for row in all_rows if re.search(pattern, f"{row.group}: {row.name}"))
    for group, members in groupby(selected_rows, lambda row: row.group):
        costs = {row.name: 1e12 * seconds / operations for row in members for seconds, operations in [row.measure()]}
        median = statistics.median_low(costs.values())
        print(f"\n{group}: a median of {median:.3g} ps per operation")
        print("  " + "; ".join(f"{name} {cost / median:.2f}" for name, cost in costs.items()), flush=True)
        ranking += [(cost / median, group, name) for name, cost in costs.items()]
    slow_rows = sorted((entry for entry in ranking if entry[0] > MAX_COST_RATIO), reverse=True)
    print(f"\n{len(slow_rows)} of {len(ranking)} rows cost more than {MAX_COST_RATIO} times their group's median")
    for ratio, group, name in slow_rows:
        print(f"{ratio:8.1f}  {group}: {name}")


if __name__ == "__main__":
    main()
