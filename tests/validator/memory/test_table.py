"""The `memory` table of the rules decides the findings."""

import json

import pytest

from ptoas_check import RulesError, Settings, check_text, load_rules
from tests.support import changed_rules
from tests.validator.memory.programs import at, kernel, ones, store


@pytest.mark.slow
def test_a_smaller_ub_changes_the_verdict(tmp_path):
    text = kernel(at("p", 4096), ones("x"), store("x", "p"))
    small = {"ub_bytes": {"a5": "4096"}, "usable_bytes": {}}
    rules = changed_rules(tmp_path, lambda document: document["memory"].update(small))
    assert check_text(text).diagnostics == ()
    (found,) = check_text(text, settings=Settings(rules=rules)).diagnostics
    assert found.code == "out-of-bounds"


@pytest.mark.slow
def test_faults_of_the_table_are_named(tmp_path):
    def change(document):
        document["memory"]["accesses"]["load"]["row"] = "lanes_of_it * size"
        document["memory"]["usable_bytes"]["a55"] = 1
        del document["rules"]["missing-barrier"]

    with pytest.raises(RulesError) as raised:
        load_rules(changed_rules(tmp_path, change))
    paths = {path for path, _ in raised.value.problems}
    assert paths == {"$.memory.accesses.load.row", "$.memory.usable_bytes", "$.rules"}


@pytest.mark.parametrize(
    "removal",
    [{"ops": {"pto.ub.vgather": {"config": {"repeat": None}}}}, {"constants": {"EVENT_IDS": None}}],
)
@pytest.mark.slow
def test_rules_that_lack_what_the_backend_needs_are_refused(tmp_path, removal):
    path = tmp_path / "overlay.json"
    path.write_text(json.dumps({"format": 3, "extends": "builtin", **removal}))
    with pytest.raises(RulesError, match=r"repeat|EVENT_IDS"):
        Settings(rules=str(path)).load_rules()
