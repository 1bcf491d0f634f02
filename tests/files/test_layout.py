import pytest

from streamnb.errors import StreamnbError


@pytest.mark.parametrize("content", ["Team,Text,Plan Name\na,b,c\n", '{"Team": "a", "Text": "b", "Plan Name": "c"}'])
@pytest.mark.parametrize(
    ("label", "column"), [("first", "Team"), ("last", "Plan Name"), ("team", "Team"), ("plan_name", "Plan Name")]
)
def test_the_label_is_chosen_by_place_or_by_any_spelling(opened, content, label, column):
    samples = opened(content, label=label, ignore=["TEXT"]).settings.samples
    assert (samples.label, samples.ignore) == (column, ["Text"])


def test_a_column_named_last_is_meant_by_its_name(opened):
    assert opened("first,last,age\na,b,3\n", label="last").settings.samples.label == "last"


def test_a_missing_label_in_json_lists_the_fields(opened):
    with pytest.raises(StreamnbError, match=r"'kind', 'user\.plan'"):
        opened('{"kind": "a", "user": {"plan": "pro"}}', label="team")


def test_columns_take_the_spelling_of_the_model_but_never_a_reserved_name(opened):
    file = opened("SEATS,time,key,\n1,2,3,4\n", labeled=False, fields=["seats"])
    assert file.columns == ["seats", "time", "key", "column4"]


@pytest.mark.parametrize("content", ["ham,1,2\n", "1,2\n"])
def test_requests_without_a_header_may_lack_the_label(read, content):
    model = {"fields": ["column2", "column3"], "samples": {"label": "column1"}}
    row = read(content, labeled=False, header=False, **model)[1]
    assert (row["column2"], row["column3"]) == ("1", "2")


def test_messages_suit_a_worker_that_knows_nothing_of_the_layout(opened):
    file = opened("team,text,secret\nbug,it fails,x\nbug,short\nsales,a quote,y\n", label="team", ignore=["secret"])
    [block] = file.messages()
    assert [block.row(row) for row in range(block.size)] == [
        {"label": "bug", "text": "it fails"},
        {"label": "sales", "text": "a quote"},
    ]
    assert [line for line, _ in file.bad_rows.first] == [3]


def test_messages_that_need_no_change_are_sent_as_written(opened):
    [block] = opened('{"label":  "a", "x": 1.50}\nnot json\n').messages()
    assert block.values.items() == [b'{"label":  "a", "x": 1.50}', b"not json"]


def test_a_root_may_be_one_key_with_a_dot_in_it(opened):
    file = opened(
        '{"payload.after": {"team": "bug", "text": "it fails"}}', label="team", samples={"root": "payload.after"}
    )
    assert file.columns == ["team", "text"]
