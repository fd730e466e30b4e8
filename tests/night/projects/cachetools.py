"""cachetools, from PyPI. Its code is under src/, so its tests find it only through an install.

The source package has an .egg-info folder, which the user commits with the rest. Once a job has added a test file,
`pip install -e .` rewrites the list of files in it.
"""

from tests.night.packages import PYPI_FILES
from tests.night.tasks import Create, Move, Project, Replace, Task, insert_before

CACHES = "src/cachetools/__init__.py"
KEYS = "src/cachetools/keys.py"

PEEK_TEST = """\
from cachetools import LRUCache


def test_peek_does_not_save_an_item_from_eviction():
    cache = LRUCache(maxsize=2)
    cache.update(old=1, new=2)

    assert cache.peek("old") == 1
    cache["newest"] = 3

    assert cache.peek("old", "gone") == "gone"
"""
PEEK = '''\
    def peek(self, key, default=None):
        """Return the value for `key` without counting that as a use."""
        return Cache.__getitem__(self, key) if key in self else default

'''

NEGATIVE_SIZE_TEST = """\
import pytest

from cachetools import Cache


def test_a_negative_size_is_refused():
    cache = Cache(maxsize=2, getsizeof=lambda value: value)

    with pytest.raises(ValueError, match="negative"):
        cache["debt"] = -5

    assert cache.currsize == 0
"""
NEGATIVE_SIZE = """\
        if size < 0:
            raise ValueError("value has a negative size")
"""

NEGATIVE_MAXSIZE_TEST = """\
import functools

import cachetools.func


def test_a_negative_maxsize_counts_as_zero_as_in_functools():
    ours = cachetools.func.lru_cache(maxsize=-1)(abs)
    theirs = functools.lru_cache(maxsize=-1)(abs)

    assert ours.cache_info() == theirs.cache_info()
"""

PUBLIC_DECORATORS_TEST = """\
import importlib.util


def test_the_decorator_helpers_have_a_public_module():
    assert importlib.util.find_spec("cachetools.decorators")
    assert not importlib.util.find_spec("cachetools._decorators")
"""

IGNORING_TEST = """\
    def test_ignoring(self):
        key = cachetools.keys.ignoring("verbose")
        self.assertEqual(key(1, verbose=True), key(1))
        self.assertNotEqual(key(1, depth=2), key(1))

"""
IGNORING = '''\
def ignoring(*names):
    """Return a key function that leaves out these keyword arguments."""

    def key(*args, **kwargs):
        kept = {name: kwargs[name] for name in kwargs if name not in names}
        return hashkey(*args, **kept)

    return key


'''

REMAINING_TEST = """\
import pytest

from cachetools import TTLCache

from .test_ttl import Timer


def test_remaining_counts_down_until_the_item_expires():
    cache = TTLCache(maxsize=1, ttl=2, timer=Timer())
    cache["key"] = "value"

    cache.timer.tick()
    assert cache.remaining("key") == 1

    cache.timer.tick()
    with pytest.raises(KeyError):
        cache.remaining("key")
"""
REMAINING = '''\
    def remaining(self, key):
        """Return how long the item for `key` has left to live."""
        with self.timer as time:
            if key not in self:
                raise KeyError(key)
            return self.__links[key].expires - time

'''

TOUCH_TEST = """\
def test_touch_gives_an_item_its_whole_time_again():
    cache = TTLCache(maxsize=1, ttl=2, timer=Timer())
    cache["key"] = "value"
    cache.timer.tick()

    cache.touch("key")

    assert cache.remaining("key") == 2


"""
TOUCH = '''\
    def touch(self, key):
        """Start the time-to-live of the item for `key` again."""
        with self.timer:
            self[key] = self[key]

'''

LRU_DOCSTRING = '    """Least Recently Used (LRU) cache implementation."""\n\n'
LRU_CACHE_RETURN = "        return _cache(LRUCache(maxsize), maxsize, typed)"

TASKS = (
    Task(
        name="peek",
        agent="claude",
        prompt="Add LRUCache.peek(key, default), which reads an item without making it the most recent.",
        keyword="LRUCache",
        test=Create("tests/test_peek.py", PEEK_TEST),
        change=(Replace(CACHES, LRU_DOCSTRING, LRU_DOCSTRING + PEEK),),
    ),
    Task(
        name="negative-size",
        agent="opencode",
        prompt="A getsizeof that returns a negative number lets a cache grow past maxsize. Refuse such a value.",
        keyword="getsizeof",
        test=Create("tests/test_sizes.py", NEGATIVE_SIZE_TEST),
        change=(insert_before(CACHES, "        if size > maxsize:", NEGATIVE_SIZE),),
    ),
    Task(
        name="negative-maxsize",
        agent="codex",
        prompt="functools.lru_cache treats a negative maxsize as 0. Make our lru_cache do the same.",
        keyword="lru_cache",
        test=Create("tests/test_like_functools.py", NEGATIVE_MAXSIZE_TEST),
        change=(insert_before("src/cachetools/func.py", LRU_CACHE_RETURN, "        maxsize = max(maxsize, 0)\n"),),
    ),
    Task(
        name="public-decorators",
        agent="codex",
        prompt="Other packages want our decorator helpers. Rename _decorators.py to decorators.py.",
        keyword="_decorators",
        test=Create("tests/test_modules.py", PUBLIC_DECORATORS_TEST),
        change=(
            Move("src/cachetools/_decorators.py", "src/cachetools/decorators.py"),
            Replace(CACHES, "from ._decorators import", "from .decorators import"),
        ),
    ),
    Task(
        name="ignoring",
        agent="opencode",
        prompt="Add keys.ignoring(*names), a key function that leaves out some keyword arguments.",
        keyword="hashkey",
        test=insert_before("tests/test_keys.py", "    def test_addkeys(", IGNORING_TEST),
        change=(
            insert_before(KEYS, "def methodkey(", IGNORING),
            insert_before(KEYS, '"methodkey", ', '"ignoring", '),
        ),
        meets_outage=True,
    ),
    Task(
        name="ttl-remaining",
        agent="claude",
        prompt="Add TTLCache.remaining(key), which says how long an item has left.",
        keyword="expires",
        test=Create("tests/test_lifetimes.py", REMAINING_TEST),
        change=(insert_before(CACHES, "    def __getlink(", REMAINING),),
        meets_outage=True,
    ),
    Task(
        name="ttl-touch",
        agent="codex",
        prompt="Add TTLCache.touch(key), which gives an item its whole time again. Test it with remaining().",
        keyword="remaining",
        test=insert_before("tests/test_lifetimes.py", "def test_remaining_counts_down", TOUCH_TEST),
        change=(insert_before(CACHES, "    def remaining(", TOUCH),),
        after="ttl-remaining",
    ),
)

CACHETOOLS = Project(
    name="cachetools",
    archive=PYPI_FILES / "cachetools-5.5.2.tar.gz",
    ignored=".venv/\n__pycache__/\n",
    users_install="pip install -e . pytest",
    setup="pip install -e .",
    check="pytest -q",
    protect=("pyproject.toml", "setup.cfg", "tox.ini"),
    sources="src tests",
    installed_pattern=r"Successfully installed cachetools-5\.5\.2",
    failed_pattern=r"1 failed, \d+ passed",
    passed_pattern=r"(?m)^(\d+) passed",
    tasks=TASKS,
)
