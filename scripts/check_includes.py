"""Fails if the headers of some folders include each other in a circle. Run it at the top."""

import re
import sys
from collections import defaultdict
from graphlib import CycleError, TopologicalSorter
from itertools import pairwise
from pathlib import Path

FOLDERS = ("alloc", "bench", "iouring", "jvm/native", "python/src", "shm", "tools")
# Any folder may include these.
LEAVES = ("iouring/format/location.hpp", "shm/coordinator/config.hpp")
INCLUDE = re.compile(r'^#include "(.+)"', re.MULTILINE)


def main() -> int:
    reasons: defaultdict[Path, dict[Path, str]] = defaultdict(dict)
    for header in (path for folder in FOLDERS for path in Path(folder).rglob("*.hpp")):
        for name in INCLUDE.findall(header.read_text()):
            if name not in LEAVES and (folder := Path(name).parent) != header.parent:
                reasons[header.parent][folder] = f"{header} includes {name}"
    try:
        TopologicalSorter(reasons).prepare()
    except CycleError as error:
        for included, including in pairwise(error.args[1]):
            print(reasons[including][included], file=sys.stderr)
        return 1
    return 0


if __name__ == "__main__":
    sys.exit(main())
