import pytest

from streamnb.samples.paths import flattened, inside, path_of, value_at, with_value
from tests.samples.support import evidence, read

SPELLINGS_OF_ONE_PATH = [{"a": {"b": {"c": 1}}}, {"a.b": {"c": 1}}, {"a": {"b.c": 1}}, {"a.b.c": 1}]


@pytest.mark.parametrize(
    ("name", "root", "path"), [("a", "", "a"), ("a", "r.s", "r.s.a"), ("$.a", "r", "a"), ("$.a", "", "a")]
)
def test_a_name_starts_at_the_root_or_at_the_top(name, root, path):
    assert path_of(name, root) == path


@pytest.mark.parametrize("message", SPELLINGS_OF_ONE_PATH)
def test_objects_have_the_paths_that_the_reader_gives_them(message):
    assert dict(flattened(message)) == evidence(read([message], labeled=False)) == {"a.b.c": 1}
    assert value_at(message, "a.b.c") == 1


@pytest.mark.parametrize("message", SPELLINGS_OF_ONE_PATH)
def test_a_value_is_replaced_where_it_lies_and_in_a_copy(message):
    assert list(flattened(with_value(message, "a.b.c", 2))) == [("a.b.c", 2)]
    assert value_at(message, "a.b.c") == 1


@pytest.mark.parametrize(
    ("message", "sample"), [({"r": {"s": {"a": 1}}}, {"a": 1}), ({"r": {"s": 1}}, {}), ({"r": []}, {}), (None, {})]
)
def test_only_an_object_lies_inside_a_root(message, sample):
    assert inside(message, "r.s") == sample
