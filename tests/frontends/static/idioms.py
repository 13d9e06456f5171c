"""Ways in which Python arrives at a kernel's lane count. Each script follows one of `BUILDERS`."""

#: Each passes the number `$N` to `build`.
FOLLOWED = {
    "constant": "LANES = $N\nbuild(LANES)",
    "arithmetic": "BYTES = $N << 2\nbuild((BYTES + 3) // 4 % 1000)",
    "built-ins": "import math\nbuild(max(1, min(int(math.ceil($N / 1)), len(range(999)))))",
    "annotated": "LANES: int = $N\nbuild(lanes=LANES)",
    "augmented": "n = $N - 8\nn += 8\nbuild(n)",
    "walrus": "if (n := $N) > 8:\n    build(n)",
    "unpacking": "first, *rest = 1, 2, $N\nbuild(rest[-1])",
    "table": "SHAPES = {F32: ($N, 4), F16: (3, 2)}\nbuild(SHAPES[F32][0])",
    "table with a default": "build({'a': 3}.get('b', $N))",
    "table that grows": "sizes = {}\nsizes['row'] = $N\nsizes.update(col=3)\nbuild(sizes['row'])",
    "list that grows": "sizes = [64]\nsizes.append($N)\nfor n in sizes:\n    build(n)",
    "comprehension": "kernels = [build(n) for n in (3, 64, $N) if n > 8]",
    "zip": "for n, dtype in zip((64, $N), (F16, F32)):\n    build(n, dtype)",
    "lazy values": "t, k = {'a': $N}, 1\nview = t.values()\nlen(view)\n"
    "sizes = (n * k for n in map(int, view))\nother = 2\nbuild(*sizes)",
    "text": "name = f'v{$N}_f32'\nbuild(int(name.split('_')[0].removeprefix('v')))",
    "stars": "build(*[$N], **{'dtype': F16})",
    "default": "def make(n=$N):\n    return build(n)\nmake()",
    "closure": "def make(n):\n    return lambda: build(n)\nlater = make($N)\nlater()",
    "partial": "from functools import partial\npartial(build, dtype=F16)($N)",
    "recursion": "def up(n):\n    return n if n >= 64 else up(n * 2)\nbuild(up($N // 8))",
    "while": "n = $N * 8\nwhile n > 100:\n    n //= 2\nbuild(n)",
    "break": "for n in (3, $N, 5):\n    if n > 8:\n        break\nbuild(n)",
    "match": """
        match ("wide"):
            case "narrow":
                build(3)
            case "wide" | "widest":
                build($N)
    """,
    "global": "N = 3\ndef choose():\n    global N\n    N = $N\nchoose()\nbuild(N)",
    "cached table": """
        import functools
        @functools.cache
        def sizes(name):
            return {"n": 3}
        sizes("row")["n"] = $N
        sizes("column")["n"] = 5
        build(sizes("row")["n"])
    """,
    "constant from a cache": "import functools\nlanes = functools.cache(lambda: $N)\n"
    "lanes()\nbuild(lanes())",
    "list from a cached property": """
        import functools
        class Config:
            @functools.cached_property
            def sizes(self):
                return [3]
        config = Config()
        config.sizes[0] = $N
        build(config.sizes[0])
    """,
    "namespace changed through vars": """
        import types
        c = types.SimpleNamespace(n=3)
        vars(c)["n"] = $N
        build(c.n)
    """,
    "last value before a callback": """
        import timeit
        n = 3
        n = $N
        def bench():
            build(n)
        timeit.timeit(bench, number=1)
    """,
    "positional-only parameter": "def first(n, /, **rest):\n    return n\nbuild(first($N, n=3))",
    "async function": "import asyncio\nasync def main():\n    build($N)\nasyncio.run(main())",
    "cached frozen record": """
        import dataclasses, functools, os
        @dataclasses.dataclass(frozen=True)
        class Config:
            name: str
            lanes: int = $N
        @functools.cache
        def config(name):
            return Config(name)
        config(os.name)
        build(config(os.sep).lanes)
    """,
    "main function": "def main():\n    build($N)\nif __name__ == '__main__':\n    main()",
    "cache": """
        import functools
        @functools.lru_cache(maxsize=None)
        def make(n):
            return build(n)
        make($N)
    """,
    "own decorator": """
        import functools
        def logged(function):
            @functools.wraps(function)
            def wrapper(*arguments, **keywords):
                return function(*arguments, **keywords)
            return wrapper
        logged(build)($N)
    """,
    "class": """
        class Base:
            def __init__(self, width):
                self.width = width
            @property
            def half(self):
                return self.width // 2
        class Rope(Base):
            def compile(self):
                return build(self.half)
        Rope($N * 2).compile()
    """,
    "super": """
        class Base:
            lanes = 3
            def __init__(self, lanes):
                self.lanes = lanes
        class Wide(Base):
            def __init__(self, half):
                super().__init__(half * 2)
        build(Wide($N // 2).lanes)
    """,
    "dataclass": """
        from dataclasses import dataclass
        @dataclass(frozen=True)
        class Config:
            rows: int
            lanes: int = $N
        build(Config(3).lanes)
    """,
    "dataclass with fields": """
        import dataclasses
        @dataclasses.dataclass
        class Config:
            lanes: int = dataclasses.field(default=3)
            scale: int = dataclasses.field(default=2)
        config = dataclasses.replace(Config(), lanes=$N // 2)
        build(config.lanes * config.scale)
    """,
    "dataclass with names that are no fields": """
        from dataclasses import dataclass
        from typing import ClassVar
        class Named:
            name: str = "rows"
        @dataclass
        class Config(Named):
            BLOCK: ClassVar[int] = 32
            rows: int
            lanes: int
            depth: int
        build(Config(3, $N, 5).lanes)
    """,
    "dataclass whose base has a constructor": """
        from dataclasses import dataclass
        class Base:
            def __init__(self, lanes=None):
                self.lanes = 3
        @dataclass
        class Config(Base):
            lanes: int
        build(Config($N).lanes)
    """,
    "named tuple, unpacked": """
        from collections import namedtuple
        Case = namedtuple("Case", "rows, half")
        rows, half = case = Case(3, half=$N // 2)
        build(half + case[1])
    """,
    "members of an enumeration": """
        import enum
        class Width(enum.Enum):
            ROW = $N
            DEFAULT = $N
        for width in Width:
            build(width.value if width is Width.DEFAULT else 3)
    """,
    "keywords": """
        def make(**options):
            options.setdefault("lanes", options.pop("width", 3))
            return build(**options)
        make(width=$N)
    """,
    "walrus in a comprehension": "n = 3\n[n := each for each in (5, $N)]\nbuild(n)",
    "comprehension in a class": """
        n = $N
        class Sizes:
            n, rows = 3, [0]
            lanes = [n for _ in rows]
        build(Sizes.lanes[0])
    """,
    "class of an instance": """
        class Sizes:
            rows = lanes = 3
            def widen(self):
                type(self).rows = $N
                self.__class__.lanes = Sizes.rows
        Sizes().widen()
        build(Sizes.lanes)
    """,
    "work list": "todo = [3]\nfor n in todo:\n    todo += [$N] * (n == 3)\nbuild(n)",
    "named tuple": """
        from typing import NamedTuple
        class Tile(NamedTuple):
            rows: int
            lanes: int
        build(Tile(3, lanes=$N).lanes)
    """,
    "enumeration": "import enum\nclass Width(enum.Enum):\n    ROW = $N\nbuild(Width.ROW.value)",
    "namespace": """
        from types import SimpleNamespace
        config = SimpleNamespace(lanes=3)
        config.lanes = $N
        build(config.lanes)
    """,
}

#: Each is a working program, though 96 would be an illegal count. None may earn an error.
WORKING = {
    "product that is used up": "import itertools\npairs = itertools.product([3], [1])\n"
    "list(pairs)\nfor n, _ in pairs:\n    build(n)",
    "keywords of a partial": "import functools\nmake = functools.partial(build, lanes=3)\n"
    "make.keywords['lanes'] = 64\nmake()",
    "generator whose name changes": "n = 96\nsizes = (n for _ in 'a')\nn = 64\nbuild(*sizes)",
    "generator function": "def f():\n    yield n\nn = 96\nsizes = f()\nn = 64\nbuild(*sizes)",
    "generator of an attribute": "class C:\n    n = 96\n"
    "sizes = (C.n for _ in 'a')\nC.n = 64\nbuild(*sizes)",
    "generator that is used up": "sizes = (n for n in [96])\nlist(sizes)\nbuild(*sizes)",
    "zip of a list": "a = [96]\nrows = zip(a)\na[0] = 64\nfor row in rows:\n    build(*row)",
    "map of a changed zip": "a = [96]\nsizes = map(sum, zip(a))\na[0] = 64\nbuild(*sizes)",
    "map whose name changes": "n = 96\nsizes = map(lambda _: n, 'a')\nn = 64\nbuild(*sizes)",
    "view of a changed dict": "t = {'a': 96}\nsizes = t.values()\nt['a'] = 64\nbuild(*sizes)",
    "source that the loop changes": "a = [64, 96]\n"
    "for _, n in enumerate(a):\n    a[1] = 64\n    build(n)",
    "dead branch": "WIDE = False\nbuild(96 if WIDE else 64)\nif WIDE:\n    build(96)",
    "short circuit": "False and build(96)\nTrue or build(96)\nbuild(64)",
    "overridden default": "def make(n=96):\n    return build(n)\nmake(64)",
    "default with no call": "def make(n=96):\n    return build(n)",
    "early return": "def make(n):\n    if n % 64:\n        return\n    build(n)\nmake(96)",
    "continue": "for n in (96, 64):\n    if n % 64:\n        continue\n    build(n)",
    "empty loop": "for _ in ():\n    build(96)",
    "raise": """
        def make(n):
            if n % 64:
                raise ValueError(n)
            build(n)
        try:
            make(96)
        except ValueError:
            make(64)
    """,
    "assert": """
        import contextlib
        def make(n):
            assert n % 64 == 0
            build(n)
        with contextlib.suppress(AssertionError):
            make(96)
    """,
    "exit": """
        import sys
        def make(n):
            if n % 64:
                sys.exit("unsupported")
            build(n)
        try:
            make(96)
        except SystemExit:
            pass
    """,
    "unknown test of the count": "import os\nn = 96\nif os.path.exists(str(n)):\n    build(n)",
    "unknown override": "import os\nn = 96\nif os.sep:\n    n = 64\nbuild(n)",
    "unknown exit": """
        import os
        def make(n):
            if n > len(os.sep):
                return
            build(n)
        make(96)
    """,
    "environment": "import os\nbuild(int(os.environ.get('NO_SUCH_NAME', 96)) // 3 * 2)",
    "failed import": """
        n = 64
        try:
            import no_such_module
            n = 96
        except ImportError:
            pass
        build(n)
    """,
    "kernel after a failed import": """
        try:
            import no_such_module
            build(96)
        except ImportError:
            build(64)
    """,
    "fallback after any error": "try:\n    int('x')\n    build(96)\n"
    "except Exception:\n    build(64)",
    "missing key": """
        try:
            dtype = {64: F32}[96]
            build(96, dtype)
        except KeyError:
            build(64)
    """,
    "changed by a library": "import operator\nc = [96]\noperator.setitem(c, 0, 64)\nbuild(c[0])",
    "sorted in place": "sizes = [96, 64]\nsizes.sort()\nbuild(sizes[0])",
    "alias": "a = {'n': 96}\nb = a\nb['n'] = 64\nbuild(a['n'])",
    "setattr": "class C:\n    n = 96\nsetattr(C, 'n', 64)\nbuild(C.n)",
    "setattr on a namespace": """
        import types
        c = types.SimpleNamespace(n=96)
        vars(c).update(n=64)
        build(c.n)
    """,
    "property with a setter": """
        class C:
            @property
            def n(self):
                return self._n
            @n.setter
            def n(self, value):
                self._n = value // 64 * 64
        c = C()
        c.n = 96
        build(c.n)
    """,
    "keyword-only field": """
        from dataclasses import dataclass, field
        @dataclass
        class Config:
            rows: int = field(default=1, kw_only=True)
            lanes: int = 96
        build(Config(64).lanes)
    """,
    "descriptor": """
        class Rounded:
            def __get__(self, instance, owner):
                return 64
            def __set__(self, instance, value):
                pass
        class Config:
            n = Rounded()
        config = Config()
        config.n = 96
        build(config.n)
    """,
    "private attribute": """
        class Base:
            def __init__(self):
                self.__n = 64
            def compile(self):
                return build(self.__n)
        class Other(Base):
            def __init__(self):
                super().__init__()
                self.__n = 96
        Other().compile()
    """,
    "globals": "N = 96\nglobals().update(N=64)\nbuild(N)",
    "exec": "N = 96\nexec('N = 64')\nbuild(N)",
    "callback that assigns": """
        import heapq
        N = 96
        def choose(n):
            global N
            N = n
            return n
        heapq.nsmallest(1, [64], key=choose)
        build(N)
    """,
    "callback that mutates": """
        config = {"n": 96}
        sorted([64], key=lambda n: config.update(n=n) or n)
        build(config["n"])
    """,
    "context manager": """
        from contextlib import contextmanager
        config = {"n": 96}
        @contextmanager
        def lanes(n):
            config["n"] = n
            yield
        with lanes(64):
            build(config["n"])
    """,
    "context manager class": """
        config = {"n": 96}
        class Narrow:
            def __enter__(self):
                config["n"] = 64
            def __exit__(self, *_):
                pass
        with Narrow():
            build(config["n"])
    """,
    "constructor of a class that is not followed": """
        import threading
        N = 96
        class Tuner(threading.Thread):
            def __init__(self):
                global N
                N = 64
        Tuner()
        build(N)
    """,
    "generator": """
        N = 96
        def sizes():
            global N
            N = 64
            yield
        for _ in sizes():
            build(N)
    """,
    "cached table": """
        import functools
        @functools.cache
        def sizes(name):
            return {"n": 96}
        sizes("row")["n"] = 64
        build(sizes("row")["n"])
    """,
    "cached table with an unknown key": """
        import functools, os
        @functools.lru_cache(maxsize=None)
        def sizes(name):
            return [96]
        first = sizes("/")
        sizes(os.sep)[0] = 64
        build(first[0])
    """,
    "cached constant": "import functools\nN = 64\nlanes = functools.cache(lambda: N)\n"
    "lanes()\nN = 96\nbuild(lanes())",
    "evicted constant": """
        import functools
        N = 96
        lanes = functools.lru_cache(maxsize=1)(lambda key: N)
        lanes(0), lanes(1)
        N = 64
        build(lanes(0))
    """,
    "equal keys of two types": """
        import functools
        @functools.lru_cache(typed=True)
        def lanes(key):
            return 64 if isinstance(key, float) else 96
        lanes(1)
        build(lanes(1.0))
    """,
    "cached property": """
        import functools, os
        class Config:
            width = 64
            @functools.cached_property
            def lanes(self):
                return self.width
        config = Config()
        if os.sep:
            config.lanes
        config.width = 96
        build(config.lanes)
    """,
    "attribute set after vars": """
        import types
        c = types.SimpleNamespace(n=96)
        table = vars(c)
        c.n = 64
        build(table["n"])
    """,
    "vars in unknown hands": """
        import operator, types
        c = types.SimpleNamespace(n=96)
        operator.setitem(vars(c), "n", 64)
        build(c.n)
    """,
    "name reused after a callback": """
        import functools, timeit
        n = 64
        def bench(repeat):
            build(n)
        bench(1)
        timeit.timeit(functools.partial(bench, 1), number=1)
        n = 96
    """,
    "table changed after a callback": """
        import timeit
        def main():
            sizes = {"n": 64}
            timeit.timeit(lambda: build(sizes["n"]), number=1)
            sizes["n"] = 96
        main()
    """,
    "name reused after an async call": """
        import asyncio
        n = 64
        async def main():
            build(n)
        asyncio.run(main())
        n = 96
    """,
    "callback that is meant to fail": """
        import pytest
        def refused(n):
            build(96)
        with pytest.raises(Exception):
            refused(1)
        repr(refused)
    """,
    "cleared cache": """
        import functools
        @functools.cache
        def sizes():
            return [64]
        sizes()[0] = 96
        sizes.cache_clear()
        build(sizes()[0])
    """,
    "async": """
        import asyncio
        sizes = [96]
        async def choose():
            sizes[0] = 64
        asyncio.run(choose())
        build(sizes[0])
    """,
    "async loop and context": """
        import asyncio, contextlib
        async def sizes():
            yield 64
        async def main():
            first = second = 96
            async for first in sizes():
                pass
            async with contextlib.AsyncExitStack():
                second = 64
            build(first), build(second)
        asyncio.run(main())
    """,
    "order of a set": "build(list({100, 64})[0])",
    "empty iterator": "build(64 if zip() else 96)",
    "view against a list": "build(96 if {1: 2}.keys() == [1] else 64)",
    "singleton pattern": "match 1:\n    case True:\n        build(96)",
    "deleted name": "n = 64\nclass C:\n    n = 96\n    del n\n    build(n)",
    "new defaults": "def make(n=96):\n    build(n)\nmake.__defaults__ = (64,)\nmake()",
    "new shape": """
        import numpy
        x = numpy.zeros((96, 2))
        x.shape = (64, 3)
        build(x.shape[0])
    """,
    "lazy generator expression": "next(build(n) for n in (64, 96))",
    "lazy any": "any(build(n) is not None for n in (64, 96))",
    "lazy map": "next(map(build, (64, 96)))",
    "placeholder for other files": """
        config = {"n": 96}
        def make():
            return build(config["n"])
        def configure(n):
            config["n"] = n
    """,
    "unknown decorator": """
        import functools
        @functools.singledispatch
        def make(n):
            build(n)
        make.register(int, lambda n: build(64))
        make(96)
    """,
    "method of a subclass": """
        class Base:
            lanes = 96
            def compile(self):
                return build(self.lanes)
        class Mixin:
            lanes = 64
        class Real(Mixin, Base):
            pass
        Real().compile()
    """,
    "super": """
        class Base:
            lanes = 96
            def __init__(self):
                self.lanes = 64
        class Other(Base):
            def __init__(self):
                super(Other, self).__init__()
        build(Other().lanes)
    """,
    "loop of unknown length": "import os\nn = 96\nfor _ in os.sep:\n    n = 64\nbuild(n)",
    "filter of unknown items": """
        import os
        for n in (96, 64):
            if str(n) in os.environ.get("NO_SUCH_NAME", "64"):
                build(n)
    """,
}
