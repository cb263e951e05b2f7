"""Writes the tables of a study into a page of the manual, so that no figure is typed by hand."""

import re
from pathlib import Path

from ccea import Results

DOCS_DIRECTORY = Path(__file__).parent.parent / "docs"


def format_comparison(results: Results, baselines: list[str], digits: int) -> str:
    """Return a Markdown table of each method's mean score, and of its paired difference from each of `baselines`."""
    comparisons = [results.compare(baseline=baseline) for baseline in baselines]
    lines = [
        ["Task", "Method", "G", *(f"Minus {name}" for name in baselines)],
        ["---"] * 2 + ["--:"] * (1 + len(baselines)),
    ]
    comparisons = [table.set_index(["domain", "method"]) for table in comparisons]
    for labels, row in comparisons[0].iterrows():
        cells = [*labels, f"{row['mean']:.{digits}f} ({row.low:.{digits}f} to {row.high:.{digits}f})"]
        for baseline, table in zip(baselines, comparisons, strict=True):
            test = table.loc[labels]
            text = "" if labels[1] == baseline else f"{test.difference:+.{digits}f}, p = {test.p_holm:.1g}"
            cells.append(f"**{text}**" if text and test.significant else text)
        lines.append(cells)
    return "\n".join(f"| {' | '.join(cells)} |" for cells in lines)


def write_table(page_name: str, table_name: str, text: str) -> None:
    """Print `text`, and write it between the comments `<!-- table_name -->` and `<!-- end -->` of a page."""
    print(text)
    page = DOCS_DIRECTORY / page_name
    pattern = re.compile(rf"(<!-- {table_name} -->\n).*?(<!-- end -->)", re.DOTALL)
    content, count = pattern.subn(lambda match: f"{match[1]}\n{text}\n\n{match[2]}", page.read_text(encoding="utf-8"))
    if count != 1:
        raise ValueError(f"{page} must have one table named {table_name!r}; got {count}")
    page.write_text(content, encoding="utf-8")
