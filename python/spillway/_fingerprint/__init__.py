"""Hashes values by all that a result can depend on, alike in every process.

A pickle will not do as it is: its bytes depend on the order of sets, on how arrays lie in memory
and on the addresses of tensors, and it has only the name of a function or a class.

walk       takes values apart, by the rules of `parts` and `data`
program    follows a function or a class to all the code and variables that it reaches
bytecode   tells which variables a piece of code reads, and which it only writes
constants  tells which attributes of a class need not be hashed at every call
installed  tells the user's own code from libraries, which count by their versions
columns    picks the strings that could name a file out of arrays and tables
files      finds the files that values name and that a call opens
environ    finds the environment variables that they name
"""

from spillway._fingerprint.parts import UnhashableError
from spillway._fingerprint.walk import Walk, fingerprint

__all__ = ["UnhashableError", "Walk", "fingerprint"]
