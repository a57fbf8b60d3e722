"""Tables as people save them give the same spectra, or a message that names the cause."""

import json

import numpy as np
import pytest

from fastspec import FastspecError
from fastspec.colour.pixel_tables import read_pixels
from fastspec.colour.tables import read_table
from fastspec.workflows.cubes import open_cube
from fastspec.workflows.scenes import open_image

NM = [400, 410, 420, 430]
VALUES = np.array([[0.1, 0.25, 0.5, 0.125], [0.9, 0.75, 0.05, 0.3]])
COLUMNS = "wavelength,leaf,bark\n400,0.1,0.9\n410,0.25,0.75\n420,0.5,0.05\n430,0.125,0.3\n"
ROWS = "name,400,410,420,430\nleaf,0.1,0.25,0.5,0.125\nbark,0.9,0.75,0.05,0.3\n"
CGATS = """CGATS.17
ORIGINATOR "A spectrophotometer, 400 to 700"
SPECTRAL_NORM "100"
BEGIN_DATA_FORMAT
SAMPLE_ID SAMPLE_NAME LAB_L SPECTRAL_NM400 SPECTRAL_NM410
SPECTRAL_NM420\tSPECTRAL_NM430
END_DATA_FORMAT
BEGIN_DATA
1 "leaf" 41.5 10.0 25.0 50.0 12.5
2\t"bark"\t70.1\t90.0\t75.0\t5.0\t30.0\t
END_DATA
"""
RAWTOACES = {"index": {"main": ["leaf", "bark"]}, "data": {"main": dict(zip(NM, VALUES.T.tolist()))}}
LINES = COLUMNS.splitlines()


@pytest.fixture
def write(tmp_path):
    def written(text, encoding="utf-8"):
        (tmp_path / "table.csv").write_bytes(text.encode(encoding))
        return tmp_path / "table.csv"

    return written


SAVED = {
    "plain": lambda text: text,
    "Windows": lambda text: "\ufeff" + text.replace("\n", "\r\n"),
    "semicolons and decimal commas": lambda text: text.replace(",", ";").replace(".", ","),
    "quoted decimal commas": lambda text: "\n".join(
        ",".join(f'"{cell.replace(".", ",")}"' for cell in line.split(",")) for line in text.splitlines()
    ),
    "tabs": lambda text: text.replace(",", "\t"),
    "spaces": lambda text: text.replace(",", "   "),
    "padded": lambda text: text.replace(",", " , "),
    "titles and notes": lambda text: f"Samples, measured 2024\n# at 45 degrees\n\n{text}\nEnd of report\n",
    "empty rows": lambda text: text.replace("\n", "\n,,\n\n"),
    "an empty first column": lambda text: "".join(f",{line},\n" for line in text.splitlines()),
    "micrometres": lambda text: (
        text.replace("400", "0.4").replace("410", "0.41").replace("420", "0.42").replace("430", "0.43")
    ),
    "units": lambda text: text.replace("400", "400 nm").replace("410", "410nm"),
}


@pytest.mark.parametrize("layout", [COLUMNS, ROWS], ids=["columns", "rows"])
@pytest.mark.parametrize("way", SAVED)
def test_any_way_of_saving_gives_the_same_table(write, layout, way):
    table = read_table(write(SAVED[way](layout)))
    assert table.wavelengths.tolist() == NM
    assert table.names == ("leaf", "bark")
    np.testing.assert_array_equal(table.values, VALUES)


@pytest.mark.parametrize(
    "text",
    [
        "\n".join([LINES[0], *LINES[:0:-1]]),
        "\n".join(LINES[1:]),
        "\n".join(f"{index if index else ''},{line}" for index, line in enumerate(LINES)),
        COLUMNS + "Total,0.975,2.0\n",
        COLUMNS.replace("leaf,bark", "2700,3000"),
        ROWS.replace("name", "id").replace("leaf", "17").replace("bark", "18"),
        "name,400,410,420,430\nleaf,10%,25%,50%,12.5%\nbark,90%,75%,5%,30%\n",
        CGATS,
        json.dumps({"spectral_data": RAWTOACES}),
    ],
    ids=["descending", "no header", "numbered", "total", "numeric names", "ids", "percent", "CGATS", "JSON"],
)
def test_other_layouts(write, text):
    table = read_table(write(text))
    assert table.wavelengths.tolist() == NM
    np.testing.assert_allclose(table.values, VALUES)


def test_counts_that_look_like_wavelengths_are_values(write):
    table = read_table(write("400,512,640\n410,530,700\n420,515,655\n430,600,610\n"))
    assert table.wavelengths.tolist() == NM


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        (COLUMNS.replace("0.75", ""), "line 3: an empty cell at 410"),
        (ROWS.replace("0.75", "#DIV/0!"), "line 3: '#DIV/0!' at 410"),
        (COLUMNS.replace("420", "42O"), "line 4: '42O' is not a wavelength"),
        (ROWS.replace("400", "NaN"), "'NaN' is not a wavelength"),
        (COLUMNS.replace("420", "410"), "410 nm is listed twice"),
        ("nm;counts\n400;1,200\n410;1,350\n420;980\n", "whether the comma in 1,200"),
        ("a,b\n1,2\n3,4\n5,6\n", "no row or column holds wavelengths"),
        ("", "no row or column holds wavelengths"),
        (CGATS.replace("END_DATA\n", ""), "cut short"),
        (CGATS.replace(" 12.5", ""), "line 9 has 6 values for 7 fields"),
        ('{"header": {}}', "spectral_data"),
    ],
)
def test_a_damaged_or_ambiguous_table_names_the_cause(write, text, cause):
    with pytest.raises(FastspecError, match=cause):
        read_table(write(text))


def test_utf16_is_refused_by_name(write):
    with pytest.raises(FastspecError, match="UTF-8"):
        read_table(write(COLUMNS, "utf-16"))


def test_one_spectrum_is_picked_by_name(write):
    path = write(COLUMNS)
    np.testing.assert_array_equal(read_table(f"{path}:BARK").values, VALUES[1:])
    with pytest.raises(FastspecError, match="did you mean 'bark'"):
        read_table(f"{path}:barks")


def test_percent_is_declared_or_asked_for(write):
    def values(path, **options):
        return open_cube(path, **options).read(slice(0, 2), slice(0, 1))[:, 0]

    for options in {}, {"scale": 100}:
        np.testing.assert_allclose(values(write(CGATS), **options), VALUES, rtol=1e-6)
    undeclared = write(CGATS.replace('SPECTRAL_NORM "100"', ""))
    with pytest.raises(FastspecError, match="100 for percent"):
        open_cube(undeclared)
    np.testing.assert_allclose(values(undeclared, scale=100), VALUES, rtol=1e-6)


@pytest.mark.parametrize(
    "text",
    [
        "0.1,0.2,0.3\n0.4,0.5,0.6\n",
        "Chart 2\npatch;B;G;R;weight\nleaf;0,3;0,2;0,1;7\n\nbark;0,6;0,5;0,4;7\n",
        ",first,second,third\n0,0.1,0.2,0.3\n1,0.4,0.5,0.6\n",
    ],
)
def test_pixels_are_read_from_a_table(write, text):
    np.testing.assert_array_equal(read_pixels(write(text)), [[0.1, 0.2, 0.3], [0.4, 0.5, 0.6]])


def test_codes_in_a_table_need_their_white_level(write):
    with pytest.raises(FastspecError, match="white level"):
        open_image(write("R,G,B\n128,64,32\n"), None, None)
    with pytest.raises(FastspecError, match="line 2 lacks"):
        read_pixels(write("0.1,0.2,0.3\n0.4,,0.6\n"))
