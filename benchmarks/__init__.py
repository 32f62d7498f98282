"""Whole-process measurements of Marksheet, beside its peers. Run `python -m benchmarks --help`."""
