"""Result tables for people: in the page, as Markdown and as LaTeX."""

import re
from dataclasses import dataclass

import pandas as pd

_LATEX = {c: f"\\{c}" for c in "&%$#_{}"} | {
    "\\": r"\textbackslash{}", "~": r"\textasciitilde{}", "^": r"\textasciicircum{}",
    "<": r"\textless{}", ">": r"\textgreater{}", "|": r"\textbar{}", "[": "{[}", "]": "{]}",
    "±": r"$\pm$", "→": r"$\rightarrow$", "–": "--",
}  # fmt: skip


@dataclass(frozen=True)
class Cell:
    text: str
    best: bool = False


@dataclass(frozen=True)
class Table:
    name: str  # of its files
    caption: str
    header: list[str]
    rows: list[list[Cell]]
    labels: int  # how many columns name a row

    def markdown(self) -> str:
        def escape(text: str) -> str:
            return re.sub(r"([\\`*_\[\]<>|&$~])", r"\\\1", text)

        lines = [
            map(escape, self.header),
            ["---"] * self.labels + ["---:"] * (len(self.header) - self.labels),
            *([f"**{c.text}**" if c.best else escape(c.text) for c in row] for row in self.rows),
        ]
        return f"{escape(self.caption)}\n\n" + "".join(
            f"| {' | '.join(line)} |\n" for line in lines
        )

    def latex(self) -> str:
        def typeset(cell: Cell) -> str:
            text = "".join(_LATEX.get(character, character) for character in cell.text)
            return f"\\textbf{{{text}}}" if cell.best else text

        rows = [list(map(Cell, self.header)), *self.rows]
        header, *body = (" & ".join(map(typeset, row)) + r" \\" for row in rows)
        columns = "l" * self.labels + "r" * (len(self.header) - self.labels)
        return "\n".join([
            r"% Needs \usepackage{booktabs}", r"\begin{table}", r"\centering",
            f"\\caption{{{typeset(Cell(self.caption))}}}", f"\\begin{{tabular}}{{{columns}}}",
            r"\toprule", header, r"\midrule", *body, r"\bottomrule",
            r"\end{tabular}", r"\end{table}", "",
        ])  # fmt: skip


def plus_minus(mean: float, spread: float) -> str:
    return f"{mean:.1f}" if pd.isna(spread) else f"{mean:.1f} ± {spread:.1f}"


def pivot(
    name: str, caption: str, summary: pd.DataFrame, labels: list[str], column: str, value: str
) -> Table:
    """A row for each value of `labels` and a column for each of `column`, whose best is marked."""
    columns = list(summary[column].unique())
    has_rivals = summary.groupby(labels).ngroups > 1
    best = summary.groupby(column)[value].max()
    rows = []
    for keys, own in summary.groupby(labels, sort=False):
        cells = {
            row[column]: Cell(
                plus_minus(row[value], row["std"]), has_rivals and row[value] == best[row[column]]
            )
            for row in own.to_dict("records")
        }
        rows.append([Cell(str(key)) for key in keys] + [cells.get(c, Cell("–")) for c in columns])
    if summary["std"].notna().any():
        repeats = f"{summary['repeats'].max()} {summary['spread_over'].iloc[0]}"
        caption += f" ± is the standard deviation, in points, over {repeats}."
    return Table(name, caption, [*labels, *map(str, columns)], rows, len(labels))
