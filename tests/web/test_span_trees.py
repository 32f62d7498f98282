"""A trace's spans on the page of its row."""

import re

from marksheet.server.web import rendering, span_trees


def span(name, parent, offset, latency, **others):
    return {"span_id": name, "parent_id": parent, "name": name, "offset": offset, "latency": latency, **others}


def drawn(*spans):
    return [(line.span.name, line.depth, line.left, line.width) for line in span_trees.tree(list(spans)).lines]


def shown(row):
    source = '{% import "results.html" as results with context %}{{ results.fields(row) }}'
    return rendering._TEMPLATES.from_string(source).render(row=row, reader=rendering.transcripts.Reader())


def test_children_follow_their_parent_on_one_axis():
    found = drawn(span("root", None, 0, 4), span("a", "root", 0, 3), span("b", "root", 1, 1), span("c", "a", 2, 1))
    assert found == [("root", 0, 0, 100), ("a", 1, 0, 75), ("c", 2, 50, 25), ("b", 1, 25, 25)]


def test_orphans_and_loops_are_shown_once():
    found = drawn(span("a", "b", 0, 1), span("b", "a", 0, 1), span("own", "own", 0, 1), span("lost", "gone", 0, 1))
    assert [each[:2] for each in found] == [("lost", 0), ("a", 0), ("b", 1), ("own", 0)]


def test_the_page_keeps_text_as_text_and_bounds_a_long_trace():
    failed = span("<b>x", "gone", 0, 0.0123, status="error", attributes={"<i>k": "<script>"})
    page = shown({"spans": [failed, *(span(str(n + 1), str(n), 0, 2) for n in range(2_000))]})
    assert not re.search("<b>x|<i>k|<script", page)
    assert all(text in page for text in ("&lt;script&gt;", "12.3 ms", "failed", "parent missing", "1,501 more spans"))


def test_another_field_of_that_name_is_shown_as_it_is():
    page = shown({"spans": [{"start": 0, "end": 4, "label": "PERSON"}]})
    assert "PERSON" in page
    assert 'class="spans"' not in page
