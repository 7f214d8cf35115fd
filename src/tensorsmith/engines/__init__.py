"""Drive the build systems: jobs, memory, progress, and going on after a failure."""
