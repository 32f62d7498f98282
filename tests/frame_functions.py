"""Frame functions as people write them. One without a `def evaluate` is an expression for the score."""

LOCAL = {
    "renamed": "(df.n > 3).rename('big').to_frame(name='score')",
    "the_documented_example": """
import pandas as pd

def evaluate(df: pd.DataFrame) -> pd.DataFrame:
    results = pd.DataFrame(index=df.index)
    results["score"] = df["response"].str.len() > 10  # Simple length check
    results["rationale"] = "Response length evaluation"
    return results
""",
    "equal": "df.response.str.strip().str.lower() == df.gold.str.lower()",
    "contains": "df.patchy.str.contains('a+b', case=False, na=False) & ~df.ok",
    "words": "df.response.str.split().str.len().between(1, 3)",
    "abstains": "df.patchy.str.len().le(5).where(df.patchy.notna())",
    "arithmetic": "(df.n % 7 + df.x * 2 - 1).abs().clip(0, 5) / 3",
    "masked": "df.maybe > 3",
    "where": "pd.Series(np.where(df.n > 50, 1, 0.5), index=df.index)",
    "any": "df.assign(long=df.n > 9)[['ok', 'long']].any(axis=1)",
    "apply": "df.response.apply(lambda text: len(set(text.split())) > 1).astype(int)",
    "map_len": "df.response.map(len)",
    "map_gaps": "df.patchy.map(lambda text: len(text) if isinstance(text, str) else None)",
    "map_dict": "df.gold.map({'a': 1, 'b c': 0.5})",
    "nested": "df.meta.apply(lambda meta: meta.get('k') if meta else None)",
    "rows": "df.apply(lambda row: row['gold'] in row.response, axis=1)",
    "zip": "pd.Series([a.startswith(b) for a, b in zip(df.response, df.gold)], index=df.index)",
    "iterrows": "pd.Series([row.n > 5 for _, row in df.iterrows()], df.index)",
    "helpers": """
import re
from collections import Counter

WORD = re.compile(r"\\w+")
STOP = {"the", "c"}

def tokens(text):
    found = []
    for word in WORD.findall(text.lower()):
        if word not in STOP:
            found.append(word)
    return Counter(found)

def f1(row):
    mine, theirs = tokens(row["response"]), tokens(row["gold"])
    shared = sum((mine & theirs).values())
    if not shared:
        return 0
    return 2 * shared / (mine.total() + theirs.total())

def evaluate(df, least=0.5):
    df["f1"] = df.apply(f1, axis=1)
    df["score"] = df.f1 >= least
    df["rationale"] = df.score.map({True: "close", False: "far"})
    return df[["score", "rationale"]]
""",
    "json": """
import json

def evaluate(df):
    def parses(text):
        try:
            json.loads(text)
        except ValueError:
            return False
        return True

    words = df.response.str.split().str.len()
    return pd.DataFrame({"score": [parses(text) for text in df.response], "rationale": words.astype("str") + " words"})
""",
}

_EACH = "\ndef evaluate(df):\n    return df.response.apply(check)"
WHOLE = {
    "parent": "df.parent.isin(df.id)",
    "duplicated": "df.response.duplicated()",
    "rank": "df.n.rank()",
    "mean": "df.n > df.n.mean()",
    "shift": "df.gold == df.gold.shift()",
    "size": "df.n < df.size",
    "length": "df.n / len(df)",
    "cumsum": "df.ok.cumsum()",
    "fill": "df.x.fillna(df.x.median())",
    "ffill": "df.x.ffill()",
    "counts": "df.gold.map(df.gold.value_counts())",
    "reversed": "pd.Series(df.n.values[::-1], df.index)",
    "numpy": "pd.Series(np.abs(df.n.to_numpy() - np.mean(df.n.to_numpy())) > 2 * np.std(df.n.to_numpy()), df.index)",
    "closure": "df.n.apply(lambda n: n == max(df.n))",
    "default": "df.n.apply(lambda n, every=df.n: n == max(every))",
    "enumerate": "pd.Series([place for place, _ in enumerate(df.n)], df.index)",
    "sorted": "pd.Series([n for n in sorted(df.n)], df.index)",
    "columns": "df.n / df[['n']].apply(lambda column: sum(column))['n']",
    "split_gaps": "df.patchy.str.split().str.len().between(1, 3)",
    "printed": "df.patchy.str.len().astype(str).str.len()",
    "inferred": "df.n.map(lambda n: None if n == 77 else n).map(lambda n: isinstance(n, int))",
    "groupby": """
def evaluate(df):
    flat = df.reset_index()
    return pd.Series((flat.groupby("gold").n.transform("max") == flat.n).to_numpy(), df.index)
""",
    "counter": """
from collections import Counter

def evaluate(df):
    seen = Counter(df.response)
    return df.response.map(lambda text: seen[text])
""",
    "slow": """
import time

def evaluate(df):
    time.sleep(0.1)
    known = set(df.id)
    return df.parent.map(lambda parent: parent in known)
""",
    "late_binding": """
def evaluate(df):
    others = ()
    checks = [lambda parent: parent in list(others)]
    others = df.id
    return df.parent.map(lambda parent: any(check(parent) for check in checks))
""",
    "branch": "def evaluate(df):\n    if df.patchy.isna().any():\n        return df.n * 0\n    return df.n",
    "rationale": "def evaluate(df):\n    return pd.DataFrame({'score': df.n, 'rationale': df.patchy.str.len()})",
    "global_set": "SEEN = set()\ndef check(text):\n    SEEN.add(text)\n    return len(SEEN)" + _EACH,
    "global_count": "N = 0\ndef check(text):\n    global N\n    N += 1\n    return N" + _EACH,
    "global_item": "N = {'n': 0}\ndef check(text):\n    N['n'] += 1\n    return N['n']" + _EACH,
    "alias": "ALL = []\ndef check(text):\n    mine = ALL\n    mine += [text]\n    return len(mine)" + _EACH,
    "inner": "ALL = []\ndef check(text):\n    mine = [ALL]\n    mine[0] += text\n    return len(ALL)" + _EACH,
    "mutable_default": "def check(text, seen=[]):\n    seen.append(text)\n    return len(seen)" + _EACH,
    "iterator": "TURNS = (n for n in range(999))\ndef check(text):\n    return next(TURNS)" + _EACH,
    "factory": "def made():\n    seen = []\n    return lambda text: seen.append(1) or len(seen)\ncheck = made()\n"
    "def evaluate(df):\n    return df.response.apply(lambda text: check(text))",
    "shadowed": "from itertools import count\nlen = count().__next__\ndef check(text):\n    return len()" + _EACH,
    "decorated": "def ranked(f):\n    return lambda df: f(df).rank()\n@ranked\ndef evaluate(df):\n    return df.n",
    "replaced": "def evaluate(df):\n    return df.n\nevaluate = lambda df: df.n.rank()",
}


def source(text):
    return text if "def evaluate" in text else f"def evaluate(df):\n    return {text}"
