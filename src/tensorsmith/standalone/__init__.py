"""Programs that run without the rest of tensorsmith: under another Python, or inside an exported script.

They use only the standard library and each other. The modules at this level, which `build` imports and a
script carries, need Python 3.8. A program that runs in the Python being built for states its own floor.
"""
