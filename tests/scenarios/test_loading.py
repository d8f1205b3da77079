import tomllib

import pytest
import tomli_w
from hypothesis import given, settings
from hypothesis import strategies as st

import recon
import scenarios
from recon.measurement.basics.settings import flattened
from scenarios.config.loading import EXAMPLES

NAMES = sorted(file.stem for file in EXAMPLES.glob("*.toml"))
VALUES = st.recursive(
    st.booleans() | st.integers(-3, 2**70) | st.floats() | st.text(max_size=5),
    lambda inner: (
        st.lists(inner, max_size=3) | st.dictionaries(st.sampled_from(["a", "uniform", "kind"]), inner, max_size=2)
    ),
    max_leaves=4,
)


@pytest.mark.parametrize("name", NAMES)
def test_a_resolved_scenario_loads_as_itself(name, tmp_path):
    (tmp_path / "s.toml").write_text(text := scenarios.load(name).toml())
    assert scenarios.load(tmp_path / "s.toml").toml() == text


@settings(max_examples=400)
@given(st.sampled_from(NAMES), st.data(), VALUES)
def test_any_value_under_any_key_loads_or_gets_a_message(tmp_path_factory, name, data, value):
    values = tomllib.loads(scenarios.load(name).toml())
    *tables, key = data.draw(st.sampled_from([*values, *flattened(values)])).split(".")
    table = values
    for each in tables:
        table = table.setdefault(each, {})
    table[key] = value
    (path := tmp_path_factory.getbasetemp() / "any.toml").write_text(tomli_w.dumps(values), "utf-8")
    try:
        resolved, message = scenarios.load(path).toml(), None
    except recon.InputError as error:
        message = str(error)
    if message is None:  # what is accepted must load again as itself
        path.write_text(resolved, "utf-8")
        assert scenarios.load(path).toml() == resolved
    else:
        assert message.startswith(f"{path}: ")
        assert any(name in message for name in (key, *tables))
        assert "function-" not in message
