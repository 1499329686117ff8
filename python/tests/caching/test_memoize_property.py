"""For generated programs, arguments and edits, the cached call equals the plain one."""

import copy
import random

import numpy as np
import pytest

from support import computations, module_from

HELPERS = 4
VALUES = [
    *(0, 1, 1.0, True, -0.0, 0.0, None, "a", b"a", (1, 2), [1, 2], [2, 1], [[1], 2], {1}),
    *({"a": 1, "b": 2}, {"b": 2, "a": 1}, np.arange(2), np.arange(2.0), np.arange(2)[::-1]),
]
START = """
import functools, pathlib, types
G0 = G1 = 0
TABLE, calls, log = {"a": [0]}, 0, []
thing, other = types.SimpleNamespace(a=0), types.ModuleType("other")
other.k = 0
class Base:
    k = 0
    def method(self, x): return x
class Thing(Base):
    def __init__(self, a): self.a = a
instance = Thing(0)
def closure_over(k):
    def read(x): return k, x
    def write(new):
        nonlocal k
        k = new
    return read, write
read, write = closure_over(0)
"""


class Generator:
    def __init__(self, seed, file):
        self.random, self.file = random.Random(seed), file

    def value(self):
        return copy.deepcopy(self.random.choice(VALUES))

    def expression(self, level, depth=2):
        """Of `x`. It calls only the helpers below `level`, and so it ends."""
        leaves = ["x", "G0", "G1", "TABLE", "TABLE['a']", "thing.a", "other.k", "Thing.k"]
        leaves += ["instance.a", f"pathlib.Path({str(self.file)!r}).read_text()"]
        if depth == 0:
            return self.random.choice([*leaves, repr(self.random.randrange(3))])
        forms = ["({}, {})", "[{} for _ in [{}]]", "({} if repr({}) < '1' else 2)", "read({})"]
        forms += ["instance.method({})", "(lambda y: [y, {}])({})", "dict(a={}, b={})"]
        forms += [f"h{helper}({{}})" for helper in range(level)]
        forms += [f"functools.partial(h{helper}, {{}})()" for helper in range(level)]
        inner = (self.expression(level, self.random.randrange(depth)) for _ in range(2))
        return self.random.choice(forms).format(*inner)

    def helper(self, level):
        count = self.random.choice(["pass", "global calls; calls += 1", "log.append(x)"])
        return f"def h{level}(x, k=0):\n  {count}\n  return k, {self.expression(level)}\n"

    def edit(self):
        """A statement, in which `new` is a value."""
        level = self.random.randrange(HELPERS)
        return self.random.choice(
            [
                *("G0 = new", "G1 = new", "TABLE['a'] = [new]", "TABLE['a'].append(new)"),
                *("TABLE = dict(reversed((TABLE | {'b': new}).items()))", "thing.a = new"),
                *("other.k = new", "Base.k = new", "Thing.k = new", "instance.a = new"),
                *("instance = Thing(new)", "write(new)", "read, write = closure_over(new)"),
                f"Base.method = lambda self, x: ({self.random.randrange(3)}, G1, x)",
                f"pathlib.Path({str(self.file)!r}).write_text(repr(new))",
                f"h{level}.__defaults__ = (new,)",
                self.helper(level),
            ]
        )


@pytest.mark.filterwarnings("error::RuntimeWarning")
@pytest.mark.parametrize("seed", range(20))
def test_the_cached_call_equals_the_plain_one(store, tmp_path, seed):
    (file := tmp_path / "input").write_text("")
    generator = Generator(seed, file)
    helpers = "".join(map(generator.helper, range(HELPERS)))
    parts = ", ".join(generator.expression(HELPERS) for _ in range(3))
    history = [f"{START}{helpers}def f(x, **more): return repr([{parts}, more])"]
    module = module_from(history[0])
    cached = store.memoize(module.f)
    calls = [(generator.value(), dict.fromkeys(order, 1)) for order in ("", "ab", "ba")]
    for _ in range(30):
        history.append(generator.edit())
        module.new = generator.value()
        exec(history[-1], vars(module))
        calls[0] = generator.value(), {}
        for x, more in calls:
            assert cached(x, **more) == module.f(x, **more), "\n".join(history)
        puts = computations(store)
        for x, more in copy.deepcopy(calls):
            assert cached(x, **more) == module.f(x, **more), "\n".join(history)
        assert computations(store) == puts, "\n".join(history)
