"""A new process, with the compiled kernels in the cache."""

import fastspec


def setup():
    fastspec.load("srgb").predict([0.1, 0.2, 0.3])


def timeraw_help():
    # asv reads the time from standard output, so nothing else may go there.
    return """
    import contextlib, io
    from fastspec.cli.main import main
    with contextlib.redirect_stdout(io.StringIO()):
        main(['--help'])
    """


def timeraw_first_prediction():
    return "import fastspec; fastspec.load('srgb').predict([0.1, 0.2, 0.3])"
