"""What a finished job tells its user."""

from dataclasses import dataclass


@dataclass(frozen=True)
class Report:
    """The outcome of one reconstruction. Counts cover the whole cube, including tiles from earlier runs."""

    destination: str
    shape: tuple[int, int, int]
    """Rows, columns and bands."""
    tiles_done: int
    tiles_skipped: int
    """Those that an earlier run had stored."""
    gains: tuple[float, ...] | None = None
    # The counts are None for a cube that was already finished, in a format that does not keep them.
    no_data: int | None = None
    saturated: int | None = None
    """Pixels with a channel at the source's white level, whose spectra are too dark."""
    clipped: int | None = None
    """Values outside the range of uint16 output."""
    unfamiliar: int | None = None
    """Pixels whose colour is unlike any in training. None if the model cannot tell."""

    @property
    def pixels(self) -> int:
        return self.shape[0] * self.shape[1]

    def __str__(self) -> str:
        size = f"{self.shape[0]:,} x {self.shape[1]:,} pixels, {self.shape[2]} bands"
        tiles = f"{self.tiles_done:,} tile{'s' * (self.tiles_done != 1)} written"
        if self.tiles_skipped:
            tiles = f"{tiles}, {self.tiles_skipped:,} already done" if self.tiles_done else "already finished"
        lines = [f"{self.destination}: {size}; {tiles}"]
        if self.gains:
            lines.append(f"white-balance gains {', '.join(f'{gain:.5g}' for gain in self.gains)}")
        if self.no_data:
            lines.append(f"{self.no_data:,} pixels ({self.no_data / self.pixels:.2%}) have no data")
        if self.saturated:
            lines.append(
                f"{self.saturated:,} pixels ({self.saturated / self.pixels:.2%}) are saturated in the source"
            )
        if self.clipped:
            lines.append(f"{self.clipped:,} values were clipped to the range of uint16")
        if self.unfamiliar is not None:
            lines.append(f"{self.unfamiliar / self.pixels:.2%} of pixels have colours unlike any in training")
        return "\n  ".join(lines)

    __repr__ = __str__
