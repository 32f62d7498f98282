"""Reading messages in each provider's form."""

import json

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from marksheet.model.conversations import Attachment, Text, Thought, ToolCall, ToolResult, Turn, read, within

ASKED = {"role": "user", "content": "Rain?"}
FUNCTION = {"name": "weather", "arguments": '{"city": "Oslo"}'}
FORMS = {
    "chat": [
        ASKED,
        {"role": "assistant", "content": None, "tool_calls": [{"id": "c", "type": "function", "function": FUNCTION}]},
        {"role": "tool", "tool_call_id": "c", "content": "12 mm"},
        {"role": "assistant", "content": "Yes", "refusal": None, "annotations": []},
    ],
    "responses": [
        {"role": "user", "content": [{"type": "input_text", "text": "Rain?"}]},
        {"type": "function_call", "id": "fc_1", "call_id": "c", **FUNCTION},
        {"type": "function_call_output", "call_id": "c", "output": "12 mm"},
        {"type": "message", "id": "m", "role": "assistant", "content": [{"type": "output_text", "text": "Yes"}]},
    ],
    "anthropic": [
        ASKED,
        {
            "role": "assistant",
            "content": [{"type": "tool_use", "id": "c", "name": "weather", "input": {"city": "Oslo"}}],
        },
        {"role": "user", "content": [{"type": "tool_result", "tool_use_id": "c", "content": "12 mm"}]},
        {"role": "assistant", "content": [{"type": "text", "text": "Yes"}]},
    ],
}


@pytest.mark.parametrize("form", FORMS)
def test_every_form_reads_alike(form):
    call = ToolCall("c", "weather", {"city": "Oslo"}, ToolResult("c", None, [Text("12 mm")]))
    turns = [Turn("user", [Text("Rain?")]), Turn("assistant", [call]), Turn("assistant", [Text("Yes")])]
    assert read(FORMS[form]) == read(json.dumps(FORMS[form])) == turns
    assert list(within({"request": {"model": "m", "messages": FORMS[form]}})) == [turns]


def calls(*ids):
    return {"role": "assistant", "tool_calls": [{"id": each, "function": FUNCTION} for each in ids]}


def answer(id_, text):
    return {"role": "tool", "tool_call_id": id_, "content": text}


def test_a_result_goes_to_its_own_call_or_to_none():
    both, again, orphan = read(
        [calls("a", "b"), answer("b", "B"), answer("a", "A"), calls("a"), answer("a", "C"), answer("z", "Z")]
    )
    assert [call.result.parts for call in both.parts + again.parts] == [[Text("A")], [Text("B")], [Text("C")]]
    assert orphan == Turn("tool", [ToolResult("z", None, [Text("Z")])])
    twins, apart = read([calls("a", "a"), answer("a", "A")])
    assert ([call.result for call in twins.parts], apart.role) == ([None, None], "tool")
    (old,) = read(
        [{"role": "assistant", "function_call": FUNCTION}, {"role": "function", "name": "weather", "content": "A"}]
    )
    assert old.parts[0].result.parts == [Text("A")]


def test_thoughts_attachments_and_broken_arguments_are_kept():
    content = [
        {"type": "thinking", "thinking": "Hm"},
        {"type": "image_url", "image_url": {"url": "https://example.com/a.png"}},
        {"type": "image", "source": {"type": "base64", "data": "AAAA"}},
        {"type": "function_call", "name": "f", "arguments": '{"cut'},
    ]
    parts = [Thought("Hm"), Attachment("image", "https://example.com/a.png"), Attachment("image", "")]
    assert read({"role": "assistant", "content": content, "at": 3}) == [
        Turn("assistant", [*parts, ToolCall(None, "f", '{"cut')], extra={"at": 3})
    ]


@pytest.mark.parametrize(
    "value", [[], None, '"role"', {"role": "user"}, {"role": "nurse", "content": "x"}, [{"type": "cat"}], [ASKED, 3]]
)
def test_other_data_is_no_conversation(value):
    assert read(value) is None


KEYS = "role content type text name id tool_calls function arguments tool_use_id summary source output call_id"
WORDS = "user tool assistant text tool_use reasoning image function_call_output {"
VALUES = st.recursive(
    st.none() | st.integers(0, 1) | st.sampled_from(WORDS.split()),
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(st.sampled_from(KEYS.split()), inner, max_size=5),
    max_leaves=12,
)


@settings(max_examples=100, deadline=None)
@given(st.dictionaries(st.sampled_from(KEYS.split()), VALUES, max_size=5))
def test_any_content_is_read(block):
    assert read([ASKED, block | {"role": "assistant", "content": [{"type": "tool_use"} | block]}])
    read([block])


def test_langchains_three_notations_read_as_the_chat_form_does():
    from langchain_core.load import dumpd
    from langchain_core.messages import AIMessage, HumanMessage, ToolMessage, messages_to_dict

    block = {"type": "tool_use", "id": "c", "name": "weather", "input": {"city": "Oslo"}}
    asking = AIMessage([block], tool_calls=[{"id": "c", "name": "weather", "args": {"city": "Oslo"}}])
    messages = [HumanMessage("Rain?"), asking, ToolMessage("12 mm", tool_call_id="c"), AIMessage(["Yes"])]
    for written in ([each.model_dump() for each in messages], messages_to_dict(messages), dumpd(messages)):
        assert read(written) == read(json.dumps(written)) == read(FORMS["chat"])
