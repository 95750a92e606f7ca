"""Plain-text tables whose rows can be printed as they arrive."""


class TextTable:
    """Columns of fixed widths, by their titles. The first is aligned left and the rest right."""

    def __init__(self, widths: dict[str, int]) -> None:
        self._widths = [max(len(title), width) for title, width in widths.items()]
        titles = self.row(*widths)
        self.header = f"{titles}\n{'-' * len(titles)}"

    def row(self, *cells: str) -> str:
        (name, width), *rest = zip(cells, self._widths, strict=True)
        return "  ".join([name.ljust(width), *(cell.rjust(n) for cell, n in rest)]).rstrip()


def duration(seconds: float) -> str:
    unit, scale = ("s", 1) if seconds >= 1 else ("ms", 1e3)
    return f"{_rounded(seconds * scale)} {unit}"


def ratio(value: float) -> str:
    return f"{_rounded(value)}x"


def _rounded(value: float) -> str:
    return f"{value:.{2 if value < 10 else 1 if value < 100 else 0}f}"
