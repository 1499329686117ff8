"""An edit to anything that a function reaches makes its next call a miss."""

import pytest

from support import computations, module_from

pytestmark = pytest.mark.filterwarnings("error::RuntimeWarning")


# The source of a module with `f`, and a statement that changes what `f(3)` returns.
EDITS = {
    "global": ("K = 1\ndef f(x): return x * K", "K = 2"),
    "global's class": ("K = 1\ndef f(x): return repr(K)", "K = 1.0"),
    "in place": ("K = {'a': [1]}\ndef f(x): return sum(K['a'])", "K['a'].append(2)"),
    "array": ("import numpy\nK = numpy.ones(3)\ndef f(x): return K.sum()", "K[1] = 5"),
    "helper": ("def g(x): return x\ndef f(x): return g(x)", "def g(x): return -x"),
    "helper's global": ("K = 1\ndef g(): return K\ndef f(x): return g()", "K = 2"),
    "helper's default": ("def g(k=1): return k\ndef f(x): return g()", "g.__defaults__ = (2,)"),
    "keyword default": ("def f(x, *, k=1): return k", "f.__kwdefaults__['k'] = 2"),
    "helper's attribute": ("def g(): pass\ng.k = 1\ndef f(x): return g.k", "g.k = 2"),
    "code": ("def g(): return 1\ndef f(x): return g()", "g.__code__ = (lambda: 2).__code__"),
    "comprehension": ("K = 1\ndef f(x): return [K for _ in range(x)]", "K = 2"),
    "inner class": ("K = 1\ndef f(x):\n  class C: k = K\n  return C.k", "K = 2"),
    "builtin": ("def f(x): return abs(x)", "abs = str"),
    "registry": ("R = {'g': lambda: 1}\ndef f(x): return R['g']()", "R['g'] = lambda: 2"),
    "registry's global": ("K = 1\nR = [lambda: K]\ndef f(x): return R[0]()", "K = 2"),
    "method": ("class C:\n  def m(s): return 1\ndef f(x): return C().m()", "C.m = lambda s: 2"),
    "new method": ("class C: pass\ndef f(x): return len(dir(C))", "C.m = lambda s: 2"),
    "base class": ("class B: k = [1]\nclass C(B): pass\ndef f(x): return C.k[0]", "B.k[0] = 2"),
    "property": (
        "K = 1\nclass C: p = property(lambda s: K)\nc = C()\ndef f(x): return c.p",
        "K = 2",
    ),
    "static": ("K = 1\nclass C: s = staticmethod(lambda: K)\ndef f(x): return C.s()", "K = 2"),
    "slots": ("class C: __slots__ = 'k',\nc = C()\nc.k = 1\ndef f(x): return c.k", "c.k = 2"),
    "unpickled attribute": (
        "class C:\n  def __getstate__(s): return {}\nc = C()\nc.k = 1\ndef f(x): return c.k",
        "c.k = 2",
    ),
    "partial": (
        "import functools as t\ng = t.partial(pow, 2)\ndef f(x): return g(x)",
        "g = t.partial(pow, 3)",
    ),
    "library's function": (
        "from math import sin as g\ndef f(x): return g(x)",
        "from math import cos as g",
    ),
    "context manager": (
        "import contextlib\nK = 1\n@contextlib.contextmanager\ndef g(): yield K\n"
        "def f(x):\n  with g() as k: return k",
        "K = 2",
    ),
    "single dispatch": (
        "import functools\ng = functools.singledispatch(lambda x: 1)\ndef f(x): return g(x)",
        "g.register(int, lambda x: 2)",
    ),
    "other module": (
        "import types\nm = types.ModuleType('m')\nm.k = 1\ndef f(x): return m.k",
        "m.k = 2",
    ),
    "whole module": (
        "import types\nm = types.ModuleType('m')\nm.k = 1\ndef f(x): return getattr(m, 'k')",
        "m.k = 2",
    ),
    "globals()": ("K = 1\ndef f(x): return globals()['K']", "K = 2"),
    "thread's own": (
        "import threading\nL = threading.local()\nL.k = 1\ndef f(x): return L.k",
        "L.k = 2",
    ),
    "event": ("import threading\nE = threading.Event()\ndef f(x): return E.is_set()", "E.set()"),
    "shared value": (
        "import multiprocessing\nV = multiprocessing.Value('i')\ndef f(x): return V.value",
        "V.value = 2",
    ),
    "beside its count": (
        "S = {'k': 1, 'calls': 0}\ndef f(x):\n  S['calls'] += 1\n  return S['k']",
        "S['k'] = 2",
    ),
    "set on first use": (
        "K = None\ndef f(x):\n  global K\n  if K is None: K = 1\n  return K",
        "K = 2",
    ),
    "as a key": ("K = 1\ndef f(x):\n  d = {}\n  d[K] = x\n  return d", "K = 2"),
    "as a value": ("K = 1\ndef f(x):\n  d = {}\n  d[x] = K\n  return d", "K = 2"),
    "added": ("K = 1\ndef f(x):\n  d = [0]\n  d[0] += K\n  return d", "K = 2"),
    "appended": ("K = [1]\ndef f(x):\n  d = []\n  d.append(K)\n  return d", "K.append(2)"),
    "passed on": ("K = 1\ndef f(x):\n  global K\n  y = K = K + 0\n  return y", "K = 2"),
    "class's text": ("class C: 'one'\ndef f(x): return C.__doc__", "C.__doc__ = 'two'"),
    "order in a class": (
        "class C: a = 1; b = 2\ndef f(x): return [*vars(C)]",
        "class C: b = 2; a = 1",
    ),
    "query": (
        "import pandas\nK = 1\ndef f(x): return len(pandas.DataFrame({'a': [1]}).query('a < @K'))",
        "K = 2",
    ),
    "code that two entries share": (
        "K = 1\ndef g(): return K\nR = [lambda: g(), lambda: -g()]\ndef f(x): return R[1]()",
        "def g(): return 2",
    ),
    "result of a wait": (
        "import threading\nE = threading.Event()\ndef f(x): return E.wait(0)",
        "E.set()",
    ),
    "wait in a condition": (
        "import multiprocessing as m\nE = m.Event()\ndef f(x): return 1 if E.wait(0) else 2",
        "E.set()",
    ),
    "no longer a container": (
        "L = []\nclass C:\n  def append(s, d): d.append(1)\n"
        "def f(x):\n  d = []\n  L.append(d)\n  return d",
        "L = C()",
    ),
    "full queue": (
        "import queue\nQ = queue.Queue(2)\n"
        "def f(x):\n  try: Q.put_nowait(x)\n  except queue.Full: return 'full'",
        "Q.put(1)",
    ),
    "unknown key": (
        "N = {}\ndef f(x):\n  try: N[x] += 1\n  except KeyError: return 'unknown'",
        "N[3] = 0",
    ),
    "as the key of a sum": ("K = 0\ndef f(x):\n  d = [0, 0]\n  d[K] += x\n  return d", "K = 1"),
    "special attribute": (
        "class C: __k__ = {'a': 1}\ndef f(x): return C.__k__['a']",
        "C.__k__['a'] = 2",
    ),
    "within a special tuple": (
        "class C: _k_ = ([1],)\ndef f(x): return C._k_[0][0]",
        "C._k_[0][0] = 2",
    ),
    "private attribute of a tuple": (
        "class C(tuple): _k = [1]\ndef f(x): return C._k[0]",
        "C._k[0] = 2",
    ),
    "callable object as a method": (
        "class M:\n  def __call__(s): return s.k\nm = M()\nm.k = 1\nclass C: __len__ = m\n"
        "def f(x): return len(C())",
        "m.k = 2",
    ),
    "class's annotations": (
        "class C: k: int\ndef f(x): return str(C.__annotations__)",
        "C.__annotations__['k'] = str",
    ),
    "helper's annotations": (
        "import typing\ndef g(k: int): pass\ndef f(x): return typing.get_type_hints(g)['k'](x)",
        "def g(k: str): pass",
    ),
    "field's metadata": (
        "from dataclasses import *\nM = {'k': [1]}\n@dataclass\n"
        "class C: a: int = field(metadata=M)\ndef f(x): return fields(C)[0].metadata['k'][0]",
        "M['k'][0] = 2",
    ),
    "member's value": (
        "import enum\nclass E(enum.Enum): A = [1]\ndef f(x): return sum(E.A.value)",
        "E.A.value.append(2)",
    ),
    "member that is a list": (
        "import enum\nclass E(list, enum.Enum): A = [1]\ndef f(x): return sum(E.A)",
        "E.A.append(2)",
    ),
    "member that is a dict": (
        "import enum\nclass E(dict, enum.Enum): A = {3: 1}\ndef f(x): return E.A[x]",
        "E.A[3] = 2",
    ),
    "member that is a set": (
        "import enum\nclass E(set, enum.Enum): A = {1}\ndef f(x): return x in E.A",
        "E.A.add(3)",
    ),
    "member's attribute": (
        "import enum\nclass E(enum.Enum): A = 1\nE.A.k = 1\ndef f(x): return E(1).k",
        "E.A.k = 2",
    ),
    "member's new attribute": (
        "import enum\nclass E(enum.Enum): A = 1\ndef f(x): return getattr(E.A, 'k', 1)",
        "E.A.k = 2",
    ),
    "property's attribute": (
        "class P(property):\n  def __get__(s, *_): return s.k\np = P()\np.k = 1\n"
        "class C: k = p\ndef f(x): return C().k",
        "p.k = 2",
    ),
    "method named as ours": (
        "class C: cache_clear = lambda: 1\ndef f(x): return C.cache_clear()",
        "C.cache_clear = lambda: 2",
    ),
    "helper's text": ("def g(): 'one'\ndef f(x): return g.__doc__", "g.__doc__ = 'two'"),
    "own text": ("def f(x): return f.__doc__", "f.__doc__ = 'two'"),
    "helper's name": ("def g(): pass\ndef f(x): return g.__name__", "g.__name__ = 'h'"),
    "class's name": ("class C: pass\ndef f(x): return C.__name__", "C.__name__ = 'D'"),
    "text that begins like a call": (
        "class C: 'C(1)'\ndef f(x): return C.__doc__",
        "C.__doc__ = 'C(2)'",
    ),
    "other bases": (
        "class A: k = 1\nclass B: k = 2\nclass C(A): pass\ndef f(x): return C.k",
        "C.__bases__ = (B,)",
    ),
    "module's special name": (
        "import types\nM = [types.ModuleType('m')]\nM[0].__version__ = 1\n"
        "def f(x): return M[0].__version__",
        "M[0].__version__ = 2",
    ),
    "module's name": (
        "import types\nM = [types.ModuleType('a')]\ndef f(x): return M[0].__name__",
        "M[0] = types.ModuleType('b')",
    ),
    "frame's attribute": (
        "import pandas\nK = pandas.DataFrame({'a': [1]})\nK.unit = 'm'\ndef f(x): return K.unit",
        "K.unit = 'km'",
    ),
    "attribute of a kind of series": (
        "import pandas\nclass S(pandas.Series): pass\nK = S([1])\nK._k = 1\ndef f(x): return K._k",
        "K._k = 2",
    ),
    "index's attribute": (
        "import pandas\nK = pandas.Index([1])\nK.unit = 'm'\ndef f(x): return K.unit",
        "K.unit = 'km'",
    ),
    "Polars frame's attribute": (
        "import pytest\nK = pytest.importorskip('polars').DataFrame()\nK.k = 1\n"
        "def f(x): return K.k",
        "K.k = 2",
    ),
    "what a progress bar wraps": (
        "class tqdm:\n  __module__ = 'tqdm'\n  __iter__ = lambda s: iter(s.iterable)\n"
        "B = tqdm()\nB.iterable = [1]\ndef f(x): return sum(B)",
        "B.iterable = [2]",
    ),
    "running hash": (
        "import hashlib\nH = hashlib.md5()\nf = lambda x: H.digest()",
        "H.update(b'a')",
    ),
    "function within a ufunc": (
        "import numpy\nK = 1\ng = numpy.frompyfunc(lambda x: K, 1, 1)\ndef f(x): return g(x)",
        "K = 2",
    ),
    "subclasses": ("class B: pass\ndef f(x): return len(B.__subclasses__())", "class C(B): pass"),
    "frame's globals": ("import sys\nK = 1\nf = lambda x: sys._getframe().f_globals['K']", "K = 2"),
    "table in a query": (
        "import sys\nT = 1\nsql = eval('lambda q: getattr(s._getframe(1), n)[q[-1]]',"
        " {'s': sys, 'n': 'f_globals'})\ndef f(x): return sql('select * FROM T')",
        "T = 2",
    ),
    "own assignment of an item": (
        "class C:\n  def __setitem__(s, i, d): d.append(s.k)\nc = C()\nc.k = 1\n"
        "def f(x):\n  d = []\n  c[0] = d\n  return d",
        "c.k = 2",
    ),
    "own setter": (
        "class C: p = property(None, lambda s, d: d.append(s.k))\nc = C()\nc.k = 1\n"
        "def f(x):\n  d = []\n  c.p = d\n  return d",
        "c.k = 2",
    ),
    "own addition": (
        "class C:\n  def __iadd__(s, d): return d.append(s.k) or s\nc = C()\nc.k = 1\n"
        "def f(x):\n  global c\n  d = []\n  c += d\n  return d",
        "c.k = 2",
    ),
    "no longer a dict": (
        "D = {}\nclass C:\n  def __setitem__(s, i, d): d.append(1)\n"
        "def f(x):\n  d = []\n  D[0] = d\n  return d",
        "D = C()",
    ),
    "own update": (
        "class C:\n  def update(s, d): d.append(s.k)\nc = C()\nc.k = 1\n"
        "def f(x):\n  d = []\n  c.update(d)\n  return d",
        "c.k = 2",
    ),
}


@pytest.mark.parametrize("case", EDITS)
def test_a_result_follows_what_the_function_reaches(store, case):
    source, edit = EDITS[case]
    module = module_from(source)
    cached = store.memoize(module.f)
    before = cached(3)
    assert (cached(3), computations(store)) == (before, 1)
    exec(edit, vars(module))
    assert cached(3) == module.f(3) != before
