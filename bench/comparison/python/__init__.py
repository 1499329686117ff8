"""The work behind the Python rows. It needs NumPy and Spillway, which the runner does not."""
