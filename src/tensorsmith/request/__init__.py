"""Read and check what the user asks for: flags, variables and configuration files."""
