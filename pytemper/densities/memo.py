"""What the user's functions gave at each point besides its log density."""

from collections.abc import Callable, Iterable

import numpy as np

from pytemper.core.arrays import Floats

SLACK = 2**14  # points that may gather, whether or not they are needed


def memory(numbers: int, needed: int) -> int:
    """In bytes, if so many points are needed, which each have so many numbers in all."""
    return (2 * needed + SLACK) * (8 * numbers + 150)


def _as_bytes(rows: Floats) -> list[bytes]:
    rows = np.add(rows, 0.0, order="C")  # which also makes -0 and 0 the same
    return rows.view(f"V{8 * rows.shape[1]}").ravel().tolist()


class Memo:
    """A row of `width` numbers by the exact bits of a point, so that samplers need carry none."""

    def __init__(self, width: int) -> None:
        self.width, self._rows, self._limit = width, dict[bytes, bytes](), SLACK

    def __len__(self) -> int:
        return len(self._rows)

    def add(self, points: Floats, rows: Floats) -> None:
        self._rows.update(zip(_as_bytes(points), _as_bytes(rows), strict=True))

    def rows(self, points: Floats, compute: Callable[[Floats], Floats]) -> Floats:
        """The rows of [point, coordinate]. Any that are not known are computed, and kept."""
        keys = _as_bytes(points)
        if missing := sorted(set(keys).difference(self._rows)):
            unknown = np.frombuffer(b"".join(missing)).reshape(len(missing), -1)
            self.add(unknown, compute(unknown.copy()))
        return self._table(map(self._rows.__getitem__, keys))

    def leading(self, points: Floats, count: int, compute: Callable[[Floats], Floats]) -> Floats:
        """The first `count` columns alone. Any that are not known are computed, but not kept."""
        rows = list(map(self._rows.get, _as_bytes(points)))
        found, known = np.empty((len(points), count)), np.array(list(map(bool, rows)), bool)
        found[known] = self._table(filter(None, rows))[:, :count]
        if not known.all():
            found[~known] = compute(points[~known])
        return found

    def _table(self, rows: Iterable[bytes]) -> Floats:
        return np.frombuffer(bytearray().join(rows)).reshape(-1, self.width)

    def forget_all_but(self, needed: Callable[[], Floats]) -> None:
        """Does nothing until the memo has doubled, so that it may be called often."""
        if len(self._rows) > self._limit:
            keys, rows = _as_bytes(needed()), self._rows
            self._rows = {key: rows[key] for key in keys if key in rows}
            self._limit = 2 * len(self._rows) + SLACK
