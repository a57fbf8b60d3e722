"""The papers' experiments run from end to end, on small scenes and with the quickest methods."""

import numpy as np
from click.testing import CliRunner
from test_evaluate import NM, scene

import fastspec
from benchmarks.papers import lin, nguyen
from benchmarks.papers.__main__ import main


def test_every_table_and_figure_is_written(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    for methods, kept in (lin.METHODS, {"LR"}), (nguyen.METHODS, {"PCA", nguyen.BALANCED}):
        for name in set(methods) - kept:
            monkeypatch.delitem(methods, name)
    (tmp_path / "cubes").mkdir()
    for seed in range(3):
        np.save(f"cubes/{seed}.npy", scene(seed, 12, 12))
    fastspec.fit(fastspec.Linear(), None, scene(9), wavelengths=NM, camera="cie1964").save("mine.fastspec")
    arguments = "cubes --out out --camera cie1931 --seen A --seen D65 --unseen FL2 --model Mine mine.fastspec"
    run = CliRunner().invoke(main, [*arguments.split(), "--size", "20,30"], catch_exceptions=False)
    assert run.exit_code == 0, run.output
    assert len(list(tmp_path.glob("out/*.md"))) == 7
    assert len(list(tmp_path.glob("out/*.png"))) == 4
    rows = [line.split(" | ") for line in (tmp_path / "out/lin-table-2.md").read_text().splitlines()[4:]]
    assert [row[0] for row in rows] == ["| Mine", "| LR"]
    assert rows[1][1] == rows[1][2] == rows[1][3]  # Linear regression ignores the exposure.
