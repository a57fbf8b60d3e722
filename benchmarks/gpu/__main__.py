"""python -m benchmarks.gpu [targets] [others] [calls] [files]"""

import argparse
import time
from functools import partial

import cupy
import numpy as np
import torch

from benchmarks.gpu import files
from benchmarks.gpu.rivals import rivals
from benchmarks.suite import material

TARGETS = {
    **dict.fromkeys(["linear", *(f"root-polynomial {degree}" for degree in (2, 3, 4))], "70% of filling"),
    **dict.fromkeys(["root-polynomial 6", "RBF", "A+"], "2x"),
}


def least_times(works, rounds=7):
    """Wall-clock seconds, from the call until the device is idle. The contenders take turns."""

    def once(work):
        torch.cuda.synchronize()
        start = time.perf_counter()
        work()
        torch.cuda.synchronize()
        return time.perf_counter() - start

    return dict(zip(works, np.min([list(map(once, works.values())) for _ in range(rounds)], 0)))


def differences(spectra, expected):
    """Of each spectrum, as a share of its peak."""
    return (spectra - expected).abs().amax(-1) / expected.abs().amax(-1).clamp(min=1e-30)


def targets(image, names):
    yield "| Method | Time | Share of filling | Fastest rival | Times its speed | Target | From the CPU's |"
    yield "|---" * 7 + "|"
    pixels = torch.tensor(image).cuda().reshape(-1, 3)
    out = pixels.new_empty(len(pixels), 31)
    for name in filter(names, TARGETS):
        model = material.model(name)
        expected = torch.from_numpy(model.predict(image)).cuda().reshape(out.shape)
        errors = differences(model.predict(pixels), expected)
        theirs = {rival: partial(run, pixels, out) for rival, run in rivals(model).items()}
        for rival, work in theirs.items():
            out.fill_(np.nan)
            work()
            assert (differences(out, expected) < 2e-3).float().mean() > 0.98, f"{rival} gives other spectra"
        ours, filling = partial(model.predict, pixels, out=out), partial(out.fill_, 0.5)
        times = least_times({"ours": ours, "filling": filling, **theirs})
        print("   ", {key: f"{1e3 * value:.2f} ms" for key, value in times.items()}, flush=True)
        rival, apart = min(theirs, key=times.get), errors > 2e-4
        agreement = f"{errors[~apart].max():.0e}" + f", but for {apart.sum():,} pixels" * bool(apart.any())
        yield (
            f"| {name} | {1e3 * times['ours']:.2f} ms | {times['filling'] / times['ours']:.0%} | {rival} | "
            f"{times[rival] / times['ours']:.1f}x | {TARGETS[name]} | {agreement} |"
        )


def others(image, names):
    yield "| Case | Time | Share of filling |\n|---|---|---|"
    pixels, usual = torch.tensor(image).cuda(), "root-polynomial 3"
    planar, codes = pixels.permute(2, 0, 1).contiguous().permute(1, 2, 0), (255 * pixels.clamp(0, 1)).byte()
    methods = "mesh", "polynomial 6", "root-polynomial 2, 3x3", "root-polynomial 6, 3x3", "A+, 3x3"
    cases = {
        **{name: (partial(material.model, name), pixels) for name in (*methods, material.PHYSICAL)},
        **{
            f"{name}, on noise": (partial(material.model, name), torch.rand_like(pixels))
            for name in ("A+", "mesh")
        },
        "shipped model, uint8": (partial(material.model, material.SHIPPED), codes),
        "shipped model, float32": (partial(material.model, material.SHIPPED), pixels),
        "RBF, white balance": (partial(material.model, "RBF", white_balance=True), pixels),
        f"{usual}, band-first": (partial(material.model, usual), planar),
        f"{usual}, from CuPy": (partial(material.model, usual), cupy.asarray(pixels)),
        **{
            f"{usual}, {bands} bands": (partial(material.model, usual, bands=bands), pixels)
            for bands in (32, 61)
        },
    }
    for name in filter(names, cases):
        model, given = cases[name][0](), cases[name][1]
        cube = pixels.new_empty(len(model.wavelengths), *image.shape[:2])
        out = cube.permute(1, 2, 0) if given is planar else None
        times = least_times(
            {"ours": partial(model.predict, given, out=out), "filling": partial(cube.fill_, 0.5)}
        )
        yield f"| {name} | {1e3 * times['ours']:.2f} ms | {times['filling'] / times['ours']:.0%} |"


def calls(image, _):
    model, pixel = material.model("root-polynomial 5"), torch.tensor(image[0, 0]).cuda()
    for label, rounds in ("The first call", 1), ("A later call", 200):
        seconds = least_times({"ours": partial(model.predict, pixel)}, rounds)["ours"]
        yield f"{label}, on one pixel: {1e3 * seconds:.3g} ms"


def main():
    parts = {"calls": calls, "targets": targets, "others": others}
    parts["files"] = lambda image, _: files.compare(material.model("root-polynomial 6"), image)
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("parts", nargs="*", default=list(parts))
    parser.add_argument("--megapixels", type=float, default=50)
    parser.add_argument("--only", nargs="+", default=[""], help="cases whose name holds one of these")
    options = parser.parse_args()
    print(torch.cuda.get_device_name(), "PyTorch", torch.__version__, "CuPy", cupy.__version__)
    image = material.image(int(options.megapixels * 1e6))
    for part in options.parts:
        for row in parts[part](image, lambda name: any(text in name for text in options.only)):
            print(row, flush=True)


if __name__ == "__main__":
    main()
