"""Run ./configure.py so that a question without an answer stops it, where it would take its default.

Each argument is a regular expression for a question to leave empty. No variable can give that answer, since
configure.py takes an empty one as unset. The build's Python runs this, and may be as old as 2.7.
"""

import glob
import os
import re
import runpy
import sys

BLANK = sys.argv[1:]


def ask(question=""):
    # type: (str) -> str
    """Stand in for `input`."""
    line = " ".join(question.split())
    if any(re.search(pattern, line) for pattern in BLANK):
        sys.stdout.write(line + " (left empty)\n")
        return ""
    sys.stdout.flush()
    sys.exit("configure asked a question that has no answer: " + line)


if __name__ == "__main__":
    # Later trees do this themselves. Through a link, GCC reports header paths that Bazel does not expect.
    if "GCC_HOST_COMPILER_PATH" in os.environ:
        os.environ["GCC_HOST_COMPILER_PATH"] = os.path.realpath(os.environ["GCC_HOST_COMPILER_PATH"])
    # configure.py searches the whole tree for a file, and would follow these through old output.
    for link in filter(os.path.islink, glob.glob("bazel-*")):
        os.remove(link)
    sys.argv[:] = [os.path.abspath("configure.py")]
    runpy.run_path(sys.argv[0], {"input": ask, "raw_input": ask}, "__main__")
