"""Fail if HEAD is slower than main, or takes more memory. Arguments go to the first `asv continuous`.

A busy machine slows a whole process by half for seconds on end, which asv's statistics take for a real
change. So whatever looks worse is run again, and counts only if it is worse every time.
"""

import re
import subprocess
import sys

ASV = sys.executable, "-m", "asv"
CONTINUOUS = "continuous", "--factor", "1.25", "--interleave-rounds", "--split"
CONFIRMATIONS = 2
_WORSE = re.compile(r"^\| [+!] +\|(?:[^|]*\|){3} (\S.*?) *\|$", re.MULTILINE)


def worse_in(report):
    """The benchmarks that asv's table marks as slower or as newly failing."""
    return set(_WORSE.findall(report))


def compare(arguments):
    lines = []
    command = [*ASV, *CONTINUOUS, *arguments, "main", "HEAD"]
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as asv:
        for line in asv.stdout:
            print(line, end="", flush=True)
            lines.append(line)
    worse = worse_in("".join(lines))
    if asv.returncode and not worse:
        sys.exit("asv failed")
    return worse


if __name__ == "__main__":
    subprocess.run([*ASV, "machine", "--yes"], check=True)
    suspects = compare(sys.argv[1:])
    for _ in range(CONFIRMATIONS):
        if suspects:
            suspects &= compare([f"--bench=^{re.escape(name)}$" for name in suspects])
    if suspects:
        sys.exit("Worse than main every time:\n" + "\n".join(sorted(suspects)))
    print("Nothing is worse than main.")
