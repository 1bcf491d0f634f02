import pytest

from streamnb.errors import SettingsError
from streamnb.settings import load_settings


def load(*overrides, file=None, base=None, **environment):
    return load_settings(file, overrides, environment, base)


@pytest.fixture
def toml(tmp_path):
    def write(text):
        (tmp_path / "settings.toml").write_text(text, encoding="utf-8")
        return tmp_path / "settings.toml"

    return write


def test_flags_beat_the_environment_which_beats_the_file_which_beats_the_base(toml):
    settings = load(
        "topics.labeled=flag",
        file=toml('[topics]\nlabeled = "file"\nunlabeled = "file"\npredictions = "file"'),
        base={"topics": {"predictions": "base", "feedback": "base"}},
        STREAMNB_TOPICS__LABELED="environment",
        STREAMNB_TOPICS__UNLABELED="environment",
    )
    topics = settings.topics
    assert (topics.labeled, topics.unlabeled) == ("flag", "environment")
    assert (topics.predictions, topics.feedback) == ("file", "base")


@pytest.mark.parametrize(
    ("key", "text", "value"),
    [
        ("samples.label", "team", "team"),
        ("samples.label", "2024", "2024"),
        ("samples.label", "true", "true"),
        ("samples.label", '"a=b"', "a=b"),
        ("samples.ignore", "a, b", ["a", "b"]),
        ("samples.ignore", '["a,b"]', ["a,b"]),
        ("samples.key", '["id", "$.before.id"]', ["id", "$.before.id"]),
        ("model.half_life", "5000", 5000),
        ("model.half_life", "7d", "7d"),
        ("model.prior", "{spam = 0.1}", {"spam": 0.1}),
        ("predictions.min_confidence", "1", 1.0),
    ],
)
def test_a_flag_is_read_by_the_type_of_its_setting(key, text, value):
    section, name = key.split(".")
    assert getattr(getattr(load(f"{key}={text}"), section), name) == value


def test_a_flag_adds_one_entry_to_a_table(toml):
    file = toml('[samples.fields]\nuser.zip = "category"')
    fields = load("samples.fields.user.age=number", file=file).samples.fields
    assert fields == {"user.zip": "category", "user.age": "number"}


def test_a_secret_comes_from_a_file_and_stays_text(tmp_path):
    (tmp_path / "secret").write_text("12345\n")
    settings = load(STREAMNB_KAFKA__CLIENT__SASL_PLAIN_PASSWORD_FILE=str(tmp_path / "secret"))
    assert settings.kafka.client == {"sasl_plain_password": "12345"}


def test_the_name_fills_in_the_topics():
    assert load("name=router").topics.dead_letters == "router-dead-letters"


def test_variables_of_tests_and_of_kubernetes_are_no_settings():
    assert load(STREAMNB_TEST_KAFKA="x", STREAMNB_SERVICE_HOST="x", STREAMNB_PORT_9464_TCP="x") == load()


def test_a_file_saved_on_windows_loads(toml):
    assert load(file=toml('\ufeffname = "router"\r\n')).name == "router"


@pytest.mark.parametrize(
    ("override", "message"),
    [
        ("model.scorng=auto", r"did you mean model\.scoring"),
        ("bootstrap=x", r"did you mean kafka\.bootstrap"),
        ("model.scoring=best", '"auto" or "textbook"'),
        ("model.scoring", "has no value"),
        ("model.alpha=0", r"model\.alpha"),
        ("model.text=binary", r"auto scoring ignores model\.text"),
        ("model.max_memory=lots", "a size such as"),
        ("model.max_memory=1KB", "at least 64KB"),
        ("model.half_life=0s", "a duration such as"),
        ("model.prior={a = 0.7, b = 0.7}", "more than 1"),
        ("predictions.min_confidence=90", r"predictions\.min_confidence"),
        ("samples.format=avro", r"samples\.registry"),
        ("metrics.listen=9464", r"metrics\.listen"),
    ],
)
def test_a_wrong_setting_is_refused_with_its_remedy(override, message):
    with pytest.raises(SettingsError, match=message):
        load(override)


def test_an_unreadable_file_is_named(toml, tmp_path):
    with pytest.raises(SettingsError, match=r"settings\.toml.*line 2"):
        load(file=toml('name = "a"\n[model\n'))
    with pytest.raises(SettingsError, match=r"absent\.toml"):
        load(file=tmp_path / "absent.toml")
    with pytest.raises(SettingsError, match="STREAMNB_NAME_FILE"):
        load(STREAMNB_NAME_FILE=str(tmp_path / "absent"))
