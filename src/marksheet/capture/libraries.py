"""Which libraries behave in a new process as they do in this one, and what this one has changed in them."""

import inspect
import sys
from collections.abc import Collection, Iterator
from types import FunctionType, ModuleType
from typing import Any

from marksheet.capture import imports

# Any other library may hold a key, an endpoint, a seed or a registry that was set after its import.
_STATELESS = frozenset(
    """
    abc array ast asyncio base64 binascii bisect builtins calendar cmath codecs collections contextlib copy copyreg csv
    ctypes dataclasses datetime decimal difflib enum fnmatch fractions functools future glob gzip hashlib heapq hmac
    html inspect io ipaddress itertools json keyword logging math ntpath numbers operator os pathlib posix posixpath
    genericpath pprint re reprlib resource shlex shutil signal statistics string struct subprocess sys tempfile textwrap
    thread time tokenize tomllib traceback types typing unicodedata uuid warnings xml zlib zoneinfo
    cloudpickle marksheet numpy pandas pyarrow rapidfuzz regex scipy sklearn
    """.split()  # noqa: SIM905
)


def is_stateless(module: str) -> bool:
    return module == "urllib.parse" or module.partition(".")[0].strip("_") in _STATELESS


def may_send(module: str) -> bool:
    """Whether a library may talk to another program, and so have a use for a password."""
    package = module.partition(".")[0].strip("_")
    return package == "subprocess" or not (is_stateless(module) or package in ("random", "threading"))


def is_mock(value: object) -> bool:
    return any(kind.__module__ == "unittest.mock" for kind in type(value).__mro__)


def reached(modules: Collection[str], names: Collection[str]) -> list[ModuleType]:
    """The modules, and those inside them that the names may stand for."""
    found = [sys.modules[name] for name in sorted(modules) if name in sys.modules]
    for module in found:
        inner = (vars(module).get(name) for name in sorted(names))
        found += [each for each in inner if isinstance(each, ModuleType) and each not in found]
    return found


def replaced(module: ModuleType, names: Collection[str]) -> str | None:
    """A member of a library, or of a class in it, that a mock or somebody else's function has taken the place of."""
    # Shells and test runners put their own hooks in these two.
    hooked = module.__name__ in ("builtins", "sys")
    members = {name: value for name, value in vars(module).copy().items() if not hooked or name in names}
    places = [(module.__name__, members)]
    places += [(f"{module.__name__}.{name}", dict(vars(kind))) for name, kind in members.items() if _is_class(kind)]
    for place, held in places:
        for name, value in held.items():
            if is_mock(value):
                return f"{place}.{name}"
            if type(value) is FunctionType or _is_class(value):
                home = imports.home_of(value)
                standard = is_stateless(home) or home.partition(".")[0] in sys.stdlib_module_names
                foreign = name in names and is_stateless(module.__name__) and not standard
                if foreign or (home in sys.modules and imports.is_own(home)):
                    return f"{place}.{name}"
    return None


def _is_class(value: object) -> bool:
    return issubclass(type(value), type)


def named_values(module: ModuleType, names: Collection[str]) -> Iterator[tuple[ModuleType, str, Any]]:
    """Constants and aliases do not show whether they were set, so a child is given those that the code names."""
    for name in sorted(names):
        value = vars(module).get(name)
        aliased = inspect.isroutine(value) and getattr(value, "__name__", name) != name
        if not name.startswith("__") and (aliased or type(value) in (str, int, float, bool)):
            yield module, name, value


def settings(modules: Collection[str]) -> list[tuple[str, str, Any]]:
    """The plain values at the top of the libraries that may hold state, as `openai.base_url` is one."""
    packages = sorted({name.partition(".")[0] for name in modules if not is_stateless(name)} & sys.modules.keys())
    return [
        (package, name, value)
        for package in packages
        for name, value in sorted(vars(sys.modules[package]).items())
        if not name.startswith("_") and type(value) in (str, int, float, bool)
    ]


def changed_setting(modules: Collection[str]) -> str | None:
    """A process-wide setting of one of these libraries that is not as the library starts."""
    used = {name.partition(".")[0].strip("_") for name in modules} & sys.modules.keys()
    if "decimal" in used:
        context = sys.modules["decimal"].getcontext()
        if (context.prec, context.rounding) != (28, "ROUND_HALF_EVEN"):
            return "the context of `decimal`"
    if "numpy" in used and "raise" in sys.modules["numpy"].geterr().values():
        return "`numpy.seterr`"
    if "pandas" in used:
        options = vars(sys.modules["pandas._config.config"])
        for key, option in options["_registered_options"].items():
            *groups, last = key.split(".")
            held = options["_global_config"]
            for group in groups:
                held = held[group]
            if not key.startswith(("display.", "styler.", "plotting.")) and held[last] != option.defval:
                return f"the pandas option `{key}`"
    return None
