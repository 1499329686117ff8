"""Measures Spillway beside its peers. `bench/compare.py` is the command."""
