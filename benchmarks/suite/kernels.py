"""`predict` on arrays."""

from typing import ClassVar

import numpy as np

import fastspec

from . import material


class Methods:
    params: ClassVar = [material.MODELS, ["band-last", "band-first"]]
    param_names: ClassVar = ["method", "layout"]
    timeout = 600

    def setup_cache(self):
        for number, name in enumerate(material.MODELS):
            material.model(name).save(f"{number}.fastspec", overwrite=True)
        np.save("image.npy", material.image(500_000))

    def setup(self, name, layout):
        self.model = fastspec.load(f"{material.MODELS.index(name)}.fastspec")
        self.image = np.load("image.npy")
        self.out = self.model.predict(self.image)
        if layout == "band-first":
            self.out = self.out.reshape(31, *self.image.shape[:2]).transpose(1, 2, 0)

    def time_predict(self, *_):
        self.model.predict(self.image, out=self.out, threads=1)

    peakmem_predict = time_predict


class Inputs:
    params: ClassVar = [[1, 1000, 1_000_000], ["uint8", "uint16", "float32"]]
    param_names: ClassVar = ["pixels", "type"]

    def setup(self, pixels, dtype):
        codes = material.photograph(pixels)
        self.image = (codes * {"uint8": 1.0, "uint16": 257.0, "float32": 1 / 255}[dtype]).astype(dtype)
        self.model = fastspec.load("srgb")
        self.out = self.model.predict(self.image)

    def time_predict(self, *_):
        self.model.predict(self.image, out=self.out, threads=1)

    def time_predict_error(self, *_):
        self.model.predict_error(self.image, threads=1)
