"""Copy a build's wheel out of a folder that may also hold older ones, and print the copy's path.

Arguments: the pattern that the wheel's path matches, and the folder for the copy. The build's Python runs
this, and may be as old as 2.7.
"""

import glob
import os
import shutil
import sys

if __name__ == "__main__":
    pattern, folder = sys.argv[1:]
    wheels = glob.glob(pattern)
    if not wheels:
        sys.exit("The build ended well, but left no wheel that matches " + pattern)
    newest = max(wheels, key=os.path.getmtime)
    copy = os.path.join(folder, os.path.basename(newest))
    if newest != copy:
        shutil.copyfile(newest, copy)
    sys.stdout.write(copy + "\n")
