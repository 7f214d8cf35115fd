"""The released name of `tensorsmith.checks.bench`."""
