"""The actions that make a source tree, and reading what a tree says about itself."""
