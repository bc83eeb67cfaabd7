"""Draws docs/performance.svg from the first table of docs/performance.md."""

import re
from collections.abc import Iterator

from measure import ROOT

COLUMNS = {"start and end 4": "ms", "SIGKILL to exit": "ms", "logs": "MB/s", "memory": "MiB"}
WIDTH, LABELS, BARS, ROW = 440, 115, 240, 22


def panel(title: str, figures: dict[str, str]) -> Iterator[str]:
    values = {name: float(text.split()[0]) for name, text in figures.items()}
    better = "more" if "/s" in COLUMNS[title] else "less"
    yield f'<text y="14" font-weight="bold">{title} ({better} is better)</text>'
    for row, (name, value) in enumerate(values.items(), 1):
        length, top = max(1.5, BARS * value / max(values.values())), row * ROW + 4
        colour = "#0b7285" if name == "howdah" else "#adb5bd"
        yield f'<text y="{top + 12}">{name}</text>'
        yield f'<rect x="{LABELS}" y="{top}" width="{length:.1f}" height="16" fill="{colour}"/>'
        yield f'<text x="{LABELS + length + 6:.1f}" y="{top + 12}">{figures[name]}</text>'


def main() -> None:
    table = re.findall(r"(?:^\|.*\n)+", (ROOT / "docs/performance.md").read_text(), re.M)[0]
    header, _, *rows = [[cell.strip() for cell in line.split("|")] for line in table.splitlines()]
    launchers = {re.sub(r"`(howdah).*", r"\1", row[1]): row for row in rows if all(row[1:-1])}
    height = (len(launchers) + 2) * ROW
    lines = [
        f'<svg xmlns="http://www.w3.org/2000/svg" viewBox="-12 -12 {2 * WIDTH} {2 * height}"'
        ' font-family="sans-serif" font-size="13">',
        '<rect x="-12" y="-12" width="100%" height="100%" fill="white"/>',
    ]
    for i, title in enumerate(COLUMNS):
        figures = {name: row[header.index(title)] for name, row in launchers.items()}
        lines += [f'<g transform="translate({i % 2 * WIDTH} {i // 2 * height})">']
        lines += [*panel(title, figures), "</g>"]
    (ROOT / "docs/performance.svg").write_text("\n".join([*lines, "</svg>\n"]))


if __name__ == "__main__":
    main()
