# ruff: noqa: SIM905
"""The functions and methods that code may use on one row's values, with the kind that each gives."""

from marksheet.evaluators.code.locality.values import Kind


def _giving(**names: str) -> dict[str, Kind]:
    return {name: kind for kind, listed in names.items() for name in listed.split()}  # type: ignore[misc]


# None of these changes its arguments, keeps state or reads anything else.
FUNCTIONS = _giving(
    bool="bool any all isinstance math.isnan math.isinf math.isfinite math.isclose",
    count="len ord",
    float="float math.sqrt math.log math.log2 math.log10 math.exp",
    text="str repr chr format json.dumps re.sub re.escape unicodedata.normalize unicodedata.category",
    none="print time.sleep",
    any="""int abs round min max sum sorted list tuple set frozenset dict range divmod next math.floor math.ceil
    json.loads re.compile re.search re.match re.fullmatch re.findall re.split collections.Counter
    difflib.SequenceMatcher Exception ValueError TypeError KeyError IndexError AttributeError RuntimeError
    ZeroDivisionError json.JSONDecodeError re.error""",
)
METHODS = _giving(
    bool="""startswith endswith isdigit isalpha isalnum isspace islower isupper istitle isnumeric isdecimal isascii
    issubset issuperset isdisjoint""",
    count="count find rfind index",
    float="ratio",
    text="lower upper casefold title capitalize strip lstrip rstrip replace removeprefix removesuffix join format sub",
    any="""split rsplit splitlines partition rpartition translate maketrans get keys values items copy union
    intersection difference most_common total search match fullmatch findall group groups groupdict start end span""",
)
CONSTANTS = _giving(
    float="math.nan math.inf math.pi math.e numpy.nan numpy.inf",
    text="string.punctuation string.digits string.ascii_letters string.ascii_lowercase string.whitespace",
    any="re.I re.IGNORECASE re.M re.MULTILINE re.S re.DOTALL re.X re.VERBOSE re.A re.ASCII",
)

# An iterator remembers its place, so one that outlived a row would be state. It must be used up where it is made.
ITERATORS = frozenset("zip enumerate map filter reversed re.finditer".split())
CONSUMERS = frozenset("list tuple set frozenset dict sorted sum min max any all next collections.Counter".split())

# These change a container, which must be one that the same call has made.
CHANGES = frozenset("append extend insert add update discard remove pop sort reverse setdefault".split())
CONTAINERS = frozenset("list set dict sorted collections.Counter".split())

# They give an array for a list, so they are allowed only as a condition.
GAP_TESTS = frozenset("pandas.isna pandas.notna pandas.isnull pandas.notnull".split())

# In `df.size` and `row.name`, pandas' own attribute wins over a field of that name.
_ATTRIBUTES = frozenset(
    """
    T abs add add_prefix add_suffix agg aggregate align all any apply argmax argmin argsort array asfreq asof assign
    astype at at_time attrs autocorr axes between between_time bfill boxplot case_when cat clip columns combine
    combine_first compare convert_dtypes copy corr corrwith count cov cummax cummin cumprod cumsum describe diff div
    divide divmod dot drop drop_duplicates droplevel dropna dt dtype dtypes duplicated empty eq equals eval ewm
    expanding explode factorize ffill fillna filter first_valid_index flags floordiv from_arrow from_dict from_records
    ge get groupby gt hasnans head hist iat idxmax idxmin iloc index infer_objects info insert interpolate
    is_monotonic_decreasing is_monotonic_increasing is_unique isetitem isin isna isnull item items iterrows itertuples
    join keys kurt kurtosis last_valid_index le list loc lt map mask max mean median melt memory_usage merge min mod
    mode mul multiply name nbytes ndim ne nlargest notna notnull nsmallest nunique pct_change pipe pivot pivot_table
    plot pop pow prod product quantile query radd rank rdiv rdivmod reindex reindex_like rename rename_axis
    reorder_levels repeat replace resample reset_index rfloordiv rmod rmul rolling round rpow rsub rtruediv sample
    searchsorted select select_dtypes sem set_axis set_flags set_index shape shift size skew sort_index sort_values
    sparse squeeze stack std str struct style sub subtract sum swaplevel tail take tolist transform transpose truediv
    truncate tz_convert tz_localize unique unstack update value_counts values var where xs
    """.split()
)


def is_field_attribute(name: str) -> bool:
    return name not in _ATTRIBUTES and not name.startswith(("_", "to_"))


MODULES = frozenset(name.partition(".")[0] for name in (*FUNCTIONS, *CONSTANTS, *GAP_TESTS) if "." in name)
