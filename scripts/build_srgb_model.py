"""Rebuild the model that ships: `python scripts/build_srgb_model.py [OUTPUT]`.

It is fitted on the reflectances that colour-science carries:

- 190 patches from rawtoaces (Academy of Motion Picture Arts and Sciences),
- the 99 colour evaluation samples of CIE 224:2017,
- the ColorChecker, as measured by Ohta and by BabelColor.
"""

import sys
from pathlib import Path

import fastspec
from fastspec.methods.table import BoundedTable

SHIPPED = Path(fastspec.__file__).parent / "model" / "srgb.fastspec"


def build() -> fastspec.Model:
    return fastspec.fit(
        BoundedTable(), camera="srgb", light="D65", wavelengths=range(400, 701, 10), physical=True
    )


if __name__ == "__main__":
    model = build()
    model.save(sys.argv[1] if len(sys.argv) > 1 else SHIPPED, overwrite=True)
    print(model)
