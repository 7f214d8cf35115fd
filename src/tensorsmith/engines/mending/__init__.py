"""Going on after a failed compile: read which files failed, choose a cure for each, and compile those again."""
