"""How each interface words each remedy. `remedies.py` says how they are used.

A row is found by its name and the number of its values. Stored messages hold both, so rows are added and reworded, but
never renamed. `{:sh}` is a value quoted for a shell. Where an interface cannot do the thing, its words say what can.
"""

from typing import NamedTuple


class Wording(NamedTuple):
    command: str
    python: str
    page: str
    graphql: str


Rows = dict[tuple[str, int], Wording]


def _setting(name: str, flag: str, label: str, field: str, value: str = "{!r}", typed: str = "{:sh}") -> Rows:
    """A setting alone, and with a value. `name` is its argument in Python, where the value is written as `value`."""
    return {
        (name, 0): Wording(flag, f"`{name}`", f"“{label}”", f"`{field}`"),
        (name, 1): Wording(f"{flag} {typed}", f"`{name}={value}`", f"{{}} in “{label}”", f"{{}} as `{field}`"),
    }


def _elsewhere(command: str, page: str = "", graphql: str = "", python: str = "") -> Wording:
    """A command, which the interfaces that are given no words of their own refer to."""
    other = f"the command `{command}`"
    return Wording(f"`{command}`", python or other, page or other, graphql or other)


def _grant(flags: str, label: str) -> Wording:
    command = f": marksheet evaluator grant DATASET NAME {flags}"
    return Wording(command, command, *[f" on the evaluator's page, under “Grants”: {label}"] * 2)


def _or_gate(name: str, flag: str, label: str, field: str, value: str = "[{!r}]") -> Rows:
    """A setting of comparisons, which a user of the command may have to write in a gate instead."""
    alone, given = _setting(name, flag, label, field, value).values()
    also = f"(`{name}` in a gate or in Python)"
    return {
        (name, 0): alone._replace(command=f"{flag} FIELD {also}"),
        (name, 1): given._replace(command=f"{flag} {{!r}} {also}"),
    }


_IMPORTS: Rows = {
    **_setting("encoding", "--encoding", "Encoding", "encoding"),
    **_setting("delimiter", "--delimiter", "Delimiter", "delimiter", typed="{!r}"),
    **_setting("header_row", "--header-row", "Header row", "headerRow", value="{}"),
    **_setting("sheet", "--sheet", "Sheet", "sheet"),
    **_setting("decimal", "--decimal", "Decimal mark", "decimal"),
    **_setting("rows_at", "--rows-at", "Rows at", "rowsAt"),
    ("keep_spans", 0): Wording("--keep-spans", "`keep_spans=True`", "“As in the file” in “Spans”", "`keepSpans`"),
    **_setting("id_field", "--id", "Id field", "idField"),
    ("types", 0): Wording("--type", "`types`", "“Column types”", "`types`"),
    ("types", 2): Wording(
        "--type {0:sh}={1}", "`types={{{0!r}: {1!r}}}`", "{0}={1} in “Column types”", "the column {0} the type {1}"
    ),
    ("one_split", 0): _elsewhere(
        "marksheet dataset import --split NAME", "a name in “Split”", "`split`", "`create_datasource(split=NAME)`"
    ),
}

_COMPARISONS: Rows = {
    **_or_gate("pair_by", "--pair-by", "Pair by", "pairBy"),
    **_or_gate("case_fields", "--case-field", "Case fields", "caseFields"),
    **_or_gate("output_fields", "--output-field", "Output fields", "outputFields"),
    **_or_gate("trial_of", "--trial-of", "Trials of", "trialOf"),
    ("trial_of", 1): _setting("trial_of", "--trial-of", "Trials of", "trialOf")["trial_of", 1],
    ("store_trial_of", 1): _elsewhere(
        "marksheet trials {} FIELD", "“Trials” on its page", "`setRunTrialOf`", "`Run.get({}).set_trial_of(FIELD)`"
    ),
}

_RUNS: Rows = {
    **_setting("output_field", "--output-field", "Output field", "outputField"),
    ("rows", 0): Wording("--rows", "`num_rows`", "“First rows only”", "`rows`"),
    **_setting("sample", "--sample", "Random sample", "sample", value="{}"),
    **_setting("trials", "--trials", "Trials", "trials", value="{}"),
    **_setting("outputs_of", "--outputs-of", "Score again", "outputsOf"),
    ("from_run", 0): Wording("--from", "`run`", "the run's “Rows” tab", "the command `marksheet slice create`"),
    **_setting("max_cost", "--max-cost", "Cap in dollars", "maxCost", value="{}"),
    **_setting("daily_cost", "--daily-cost", "Dollars a day", "dailyCost", value="{}"),
    **_setting("daily_calls", "--daily-calls", "Calls a day", "dailyCalls", value="{}"),
    **_setting("max_calls", "--max-calls", "Cap in calls", "maxCalls", value="{}"),
    **_setting("batch", "--batch", "Half price", "batch"),
    ("resume", 1): _elsewhere("marksheet resume {}", "“Resume” on its page", "`resumeRun`", "`Run.get({}).resume()`"),
    ("retry_errors", 0): _elsewhere(
        "marksheet resume --retry-errors",
        "“Retry errors” on the run's page",
        "`retryErrors` of `resumeRun`",
        "`run.resume(retry_errors=True)`",
    ),
    ("list_runs", 0): Wording("`marksheet runs`", "`Run.list()`", "The page “Runs”", "`runs`"),
    ("other_dataset", 0): Wording(
        "with --dataset NAME for a run or --name NAME for an import",
        "with `dataset=NAME`",
        "or add its rows to this one",
        "or add its rows to this one",
    ),
    ("name_evaluator", 0): Wording(
        "Name one, as in -e exact_match",
        "Name one, as in `evaluators='exact_match'`",
        "Add one on the dataset's page",
        "Add one, as with `createDatasetBuiltinEvaluator`",
    ),
    ("two_labels", 0): Wording(
        "labels=good:1,bad:0, or labels = {{ good = 1, bad = 0 }} in a config file",
        "`labels={{'good': 1, 'bad': 0}}`",
        "good = 1 and bad = 0 on two lines of “Labels”",
        "two `values` of a categorical output config",
    ),
    ("name_function", 0): Wording(*["as FILE:FUNCTION"] * 2, *["in “Function” on the evaluator's page"] * 2),
    ("scope_rows", 0): Wording(
        *["set scope=rows"] * 2, *["choose “Its own row” under “A score depends on” on the evaluator's page"] * 2
    ),
    ("input", 2): Wording("{0}={1}", "{0}={1}", "the value {1} for {0}", "the value {1} for {0} in `literalMapping`"),
    ("literal", 0): Wording(
        "put it under `literals` in a config file",
        "put it under `literals` in a config file",
        "choose “Value” for it",
        "put it in `literalMapping`",
    ),
    ("timeout", 0): Wording("`timeout`", "`timeout`", "its “Timeout in seconds”", "`timeout`"),
    ("memory", 0): Wording("`memory`", "`memory`", "its “Memory in MB”", "`memory`"),
    ("max_tokens", 0): Wording("`max_tokens`", "`max_tokens`", "“Most tokens in a reply”", "`max_tokens`"),
    ("new_version", 0): Wording(
        "use `marksheet evaluator attach`",
        "call its `update` or `set_mapping`",
        "choose “Edit” on its page",
        "use the update mutation of its kind, such as `updateDatasetCodeEvaluator`",
    ),
    ("reach", 0): Wording(
        "attach the new definition under another name",
        "attach the new definition under another name",
        "make another choice under “A new version is for”",
        "create an evaluator of its own for this dataset",
    ),
    ("map", 2): Wording("{0}=@{1}", "{0}=@{1}", "the path {1} for {0}", "the path {1} for {0} in `pathMapping`"),
}

_ADMINISTRATION: Rows = {
    ("force", 0): Wording("give --force", "give `force=True`", "tick “Also delete”", "set `force`"),
    ("url", 0): Wording("--url", *["`url`"] * 3),
    ("set_connection", 0): _elsewhere("marksheet connection set", graphql="`setConnection`"),
    ("set_prices", 1): _elsewhere(
        "marksheet connection set {} --input-price USD --output-price USD",
        "an administrator's command `marksheet connection set`",
        "`inputPrice` and `outputPrice` of `setConnection`",
    ),
    ("reply_format", 0): Wording("--reply-format", "`reply_format`", "“Reply format”", "`replyFormat`"),
    ("list_connections", 0): Wording(
        "`marksheet connection list`", "The command `marksheet connection list`", "This page", "`connections`"
    ),
    ("create_key", 0): _elsewhere("marksheet key create"),
    ("create_key", 1): _elsewhere("marksheet key create {:sh}"),
    ("set_key", 0): Wording(
        *["Set MARKSHEET_API_KEY to a key from `marksheet key create`"] * 2, *["Ask an administrator for a new one"] * 2
    ),
    ("list_keys", 0): Wording(
        "`marksheet key list`", "The command `marksheet key list`", "This page", "The command `marksheet key list`"
    ),
    ("create_link", 0): _elsewhere("marksheet key create USER --link", *["the command `marksheet key create`"] * 2),
    ("allow_unconfined", 0): Wording(
        *["start the server with --allow-unconfined, or set MARKSHEET_ALLOW_UNCONFINED=1"] * 2,
        *["the server's operator can set MARKSHEET_ALLOW_UNCONFINED=1"] * 2,
    ),
    ("grant_network", 0): _grant("--network", "“Use the network”"),
    ("grant_variable", 1): _grant("--variable {:sh}", "{} in “Environment variables”"),
    ("grant_path", 1): _grant("--read {0:sh}, or --write {0:sh}", "{0} in “Paths to read” or “Paths to write”"),
}

WORDINGS = _IMPORTS | _COMPARISONS | _RUNS | _ADMINISTRATION
