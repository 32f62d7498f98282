"""Gives a judge examples from labelled rows, tries it on rows that were held out, and adopts it.

The new version lives only in the run that tries it, so nothing else can use it before it is adopted.
"""

from collections import Counter
from itertools import zip_longest
from typing import NamedTuple

import numpy as np
from msgspec import structs

from marksheet.datasets import selection as selections
from marksheet.datasets.rows import ABSENT
from marksheet.evaluators import shown
from marksheet.evaluators.judge.prompt import Prompt
from marksheet.evaluators.scorer import Plan
from marksheet.model.analysis import Difference
from marksheet.model.datasets import Selection
from marksheet.model.errors import Conflict, InvalidInput
from marksheet.model.evaluators import Judge
from marksheet.model.examples import MOST_EXAMPLES, Example, Lesson
from marksheet.model.improving import Improvement
from marksheet.model.judges import Spending, Usage
from marksheet.model.labels import Asker
from marksheet.model.links import Link
from marksheet.model.runs import Execution, Run, RunRequest
from marksheet.service import definitions, examples, planning, starting
from marksheet.service.context import Context, Ref
from marksheet.service.samples import indexes
from marksheet.service.subjects import Subject
from marksheet.service.views import RunView
from marksheet.stats.paired import difference
from marksheet.stats.scores import Scores
from marksheet.stats.truth import Terms
from marksheet.store import evaluators, links, runs
from marksheet.store.database import Tx

_FEWEST_HELD_OUT = 5
# How many rows are looked at for examples, and the characters of the longest example.
_STUDIED, _LONGEST = 500, 20_000


class _Labelled(NamedTuple):
    id: str
    truth: str
    given: str | None


def _labelled(view: RunView, execution: Execution, truth: str | None) -> dict[int, _Labelled]:
    """The rows that have a true label, by position."""
    scores = view.scores(execution.series[0])
    terms, positions = Terms.of(scores), scores.position.tolist()
    if truth is None:
        held = Subject.of(view.db, execution.id, None).held().labels
        values = {index: held[id_] for index, id_ in indexes(held, scores).items() if terms.takes(held[id_])}
    else:
        column = [value for batch in view.values(truth) for value in batch]
        values = {index: column[place] for index, place in enumerate(positions) if column[place] is not ABSENT}
    ids, given = scores.table["id"].to_pylist(), scores.table["label"].to_pylist()
    return {
        positions[index]: _Labelled(ids[index], answer.label, given[index])
        for index, value in sorted(values.items())
        if (answer := terms.truth(value, ids[index]))
    }


def _link(tx: Tx, execution: Execution) -> Link:
    if execution.link_id is None:
        raise InvalidInput(f"{execution.name!r} is not attached to the dataset. Run the judge again, and use that run.")
    return links.get(tx, execution.link_id)


def _current(context: Context, view: RunView, execution: Execution, spending: Spending) -> Plan:
    """The judge as it stands now, which must ask what the labels answer."""
    with context.db.read() as tx:
        link, then = _link(tx, execution), runs.frozen(tx, view.run.id)[execution.id].definition
        request = RunRequest(link.dataset_id, link_ids=(link.id,), dataset_version=view.run.version, spending=spending)
        (plan,) = planning.outline(tx, context, request).evaluators.values()
    if isinstance(now := plan.definition, Judge) and isinstance(then, Judge):
        askers = Asker(now, plan.mapping, plan.output), Asker(then, execution.mapping, execution.output)
        one, other = (shown.Reading(each, plan.fields) for each in askers)
        if one.is_like(other) and shown.on_offer(plan.output) == shown.on_offer(execution.output):
            return plan
    raise InvalidInput(
        f"{link.name!r} has other inputs or labels than it had in run {view.run.id}. Run it again, and use that run."
    )


def _in_turns(places: list[int], labelled: dict[int, _Labelled]) -> list[int]:
    """The labels take turns, so that the examples do not teach the judge to give just one."""
    labels = dict.fromkeys(labelled[place].truth for place in places)
    turns = zip_longest(*([place for place in places if labelled[place].truth == label] for label in labels))
    return [place for turn in turns for place in turn if place is not None]


def _taught(
    view: RunView, plan: Plan, lesson: Lesson, pool: list[int], labelled: dict[int, _Labelled], count: int
) -> Judge:
    """The judge with up to `count` more examples from `pool`: mistakes, and a few that it got right."""
    prompt, fields, seen = Prompt(plan), set[str](), []
    reading = shown.Reading(Asker(prompt.judge, plan.mapping, plan.output), plan.fields)
    offered: dict[int, Example] = {}
    for places, rows in view.rows_at(np.sort(pool)):
        seen.append(rows)
        fields.update(name for inputs in reading.inputs(rows) for each in inputs.values() for name in each.fields)
        for place, texts in zip(places, prompt.shown(rows)):
            row = labelled[place]
            if texts and sum(map(len, texts.values())) <= _LONGEST and prompt.answer(row.truth):
                offered[place] = Example(row.id, texts, row.truth)
    # An earlier example follows its row, if that was given another label since.
    now = {(each.id, *each.shown.items()): each for each in offered.values()}
    kept = [now.get((each.id, *each.shown.items()), each) for each in prompt.judge.examples or ()] if count else []
    fresh, texts_taken = [], {tuple(each.shown.items()) for each in kept}
    for place in pool:
        if place in offered and (key := tuple(offered[place].shown.items())) not in texts_taken:
            texts_taken.add(key)
            fresh.append(place)
    wrong = _in_turns([each for each in fresh if labelled[each].given not in (None, labelled[each].truth)], labelled)
    right = _in_turns([each for each in fresh if each not in wrong], labelled)
    first = count - count // 4
    chosen = set([*wrong[:first], *right, *wrong[first:]][:count])
    taught = (*kept, *(offered[place] for place in pool if place in chosen))
    if taught == (prompt.judge.examples or ()):
        raise InvalidInput(
            f"The examples would stay as they are. Label more rows: a new example has at most {_LONGEST:,} characters."
            if count
            else "The judge has no examples to remove. Ask for 1 or more."
        )
    if len(taught) > MOST_EXAMPLES:
        raise InvalidInput(
            f"A judge has at most {MOST_EXAMPLES} examples, and this one has {len(kept)}. Ask for fewer."
        )
    names = tuple(sorted(fields))
    studied = {id_: digest for rows in seen for id_, digest in examples.digests(rows, names)}
    lessons = (*(prompt.judge.lessons or () if kept else ()), structs.replace(lesson, fields=names, rows=studied))
    return structs.replace(prompt.judge, examples=taught, lessons=lessons)


def start(
    context: Context, ref: Ref, evaluator: str, truth: str | None, count: int, most: int, spending: Spending
) -> Run:
    view = RunView(context.db, ref)
    run, execution = view.run, view.run.execution(evaluator)
    if execution.kind != "LLM":
        raise InvalidInput(f"{evaluator!r} is not a judge with a prompt of its own, so it cannot be given examples.")
    if execution.status not in ("completed", "decided"):
        raise InvalidInput(f"{evaluator!r} has not completed in run {run.id}. Finish the run first.")
    if not 0 <= count <= MOST_EXAMPLES:
        raise InvalidInput(f"The number of examples must be 0 to {MOST_EXAMPLES}, not {count:,}.")
    if most < _FEWEST_HELD_OUT:
        raise InvalidInput(f"At least {_FEWEST_HELD_OUT} rows must be held out, not {most:,}.")
    before, labelled = _current(context, view, execution, spending), _labelled(view, execution, truth)
    assert isinstance(before.definition, Judge)
    lots = examples.lots(examples.cases(view, run.trial_of))
    by_lot = sorted(labelled, key=lots.__getitem__)
    pool = [place for place in by_lot if lots[place] < examples.LEARNING_SHARE][:_STUDIED]
    too_few = InvalidInput(
        f"Rows with a label for {evaluator!r}: {len(labelled):,}. That is too few to learn from a third of the cases "
        f"and hold out {_FEWEST_HELD_OUT} rows. Label 30 or more, or name the field that holds the truth."
    )
    if not pool:
        raise too_few
    lesson = Lesson(run.dataset_id, execution.id, truth, run.trial_of, (), {})
    judge = _taught(view, before, lesson, pool, labelled, count)
    aside = examples.set_aside(view, judge) | examples.set_aside(view, before.definition)
    if len(held_out := [place for place in by_lot if not aside[place]][:most]) < _FEWEST_HELD_OUT:
        raise too_few
    numbers = view.numbers()[np.sort(held_out)]
    after = structs.replace(before, definition=judge)
    with context.db.write() as tx:
        run_id = runs.create(
            tx,
            dataset_id=run.dataset_id,
            version_id=run.version_id,
            input_version_id=None,
            benchmark_id=None,
            name=f"Examples for {evaluator}",
            selection=Selection(numbers=selections.packed(numbers)),
            rows=len(numbers),
            spending=spending,
            trial_of=run.trial_of,
            folder=None,
            user_id=context.user_id,
            until=None,
        )
        for suffix, step in (("before", before), ("after", after)):
            starting.store_step(tx, run_id, f"{evaluator}_{suffix}", step, Usage())
        begin = context.dispatcher.assign(tx, [run_id], False, context.served)
        started = runs.get(tx, run_id)
    begin()
    return started


class _Tried(NamedTuple):
    before: Judge
    after: Judge
    lesson: Lesson
    source: Execution


def _tried(tx: Tx, run: Run) -> _Tried:
    frozen = runs.frozen(tx, run.id)
    match [frozen[each.id].definition for each in run.executions if each.link_id is None and not each.version_name]:
        case [Judge() as before, Judge(lessons=(*_, lesson)) as after]:
            return _Tried(before, after, lesson, runs.execution(tx, lesson.execution_id)[1])
    raise InvalidInput(f"Run {run.id} did not try new examples for a judge. Name the judge to improve, or such a run.")


def _agrees(scores: Scores, truths: dict[str, str]) -> dict[int, bool]:
    columns = scores.position.tolist(), scores.table["id"].to_pylist(), scores.table["label"].to_pylist()
    return {
        place: label.casefold() == truths[id_].casefold()
        for place, id_, label in zip(*columns)
        if label and id_ in truths
    }


def _change(view: RunView, tried: _Tried, notes: list[str]) -> Difference:
    labelled = _labelled(RunView(view.db, tried.source.run_id), tried.source, tried.lesson.truth)
    truths = {row.id: row.truth for row in labelled.values()}
    before, after = (_agrees(view.scores(series), truths) for series in view.run.series)
    both = sorted(before.keys() & after.keys())
    if len(both) < view.size:
        errors = Counter({each.name: each.summary.errors for each in view.run.series})
        counted = "".join(f" Errors of {name}: {count:,}." for name, count in (+errors).items())
        notes.append(f"Rows left out for want of a label or of a verdict: {view.size - len(both):,}.{counted}")
    base, new = (np.array([each[place] for place in both], np.float64) for each in (before, after))
    units = view.units()
    return difference(base, new, True, "MAXIMIZE", None if units is None else units[both])


def outcome(context: Context, ref: Ref) -> Improvement:
    view = RunView(context.db, ref)
    with context.db.read() as tx:
        tried = _tried(tx, run := view.run)
        link = None if tried.source.link_id is None else links.get(tx, tried.source.link_id)
        versions = evaluators.versions(tx, [link.evaluator.id]) if link else []
    notes = [] if run.status in ("completed", "running") else [run.shortfall or ""]
    return Improvement(
        run=run.id,
        source=tried.source.run_id,
        evaluator=link.name if link else tried.source.name,
        examples=list(tried.after.examples or ()),
        held_out=run.rows,
        change=_change(view, tried, notes) if run.status == "completed" else None,
        version=next((each.name for each in reversed(versions) if each.definition == tried.after), None),
        notes=notes,
    )


def adopt(context: Context, ref: Ref) -> Improvement:
    with context.db.write() as tx:
        tried = _tried(tx, run := runs.get(tx, ref))
        if run.status != "completed":
            raise InvalidInput(f"Run {run.id} has not completed, so the new version is untried. Finish the run first.")
        link, step = _link(tx, tried.source), run.executions[0]
        if (now := evaluators.definition(tx, link.evaluator)[1]) != tried.after:
            if (now, link.mapping, link.output) != (tried.before, step.mapping, step.output):
                raise Conflict(f"{link.name!r} was changed after run {run.id} tried it. Improve it again.")
            definitions.add_version(tx, context, link.evaluator, tried.after, None, None)
    return outcome(context, run.id)
