"""A mutant of a correct case that can go wrong must not pass the checker."""

import pytest

from tests.cases import CORRECT, case_name
from tests.cases.mutants import MUTANTS, RULES, SEEDS

SAMPLE_STRIDE = 20


def sampled(index, mutant):
    marks = [pytest.mark.exhaustive] if index % SAMPLE_STRIDE else []
    return pytest.param(mutant, id=mutant.name, marks=marks)


@pytest.mark.parametrize("mutant", [sampled(*pair) for pair in enumerate(MUTANTS)])
def test_a_mutant_is_flagged_or_keeps_its_values(mutant, cpu):
    pool = cpu(mutant.case.spec["pes"])
    assert mutant.is_flagged(pool) or not mutant.misbehaves(pool)


def test_every_kind_of_change_is_made():
    assert {mutant.change for mutant in MUTANTS} == {change for change, _, _ in RULES}


@pytest.mark.parametrize(
    ("case", "change"),
    [("faults/notify_sum.fixed", "fence removed"), ("protocols/ok_short_put", "barrier to sync")],
)
def test_a_mutant_that_needs_a_late_put_is_seen_to_misbehave(case, change, cpu):
    [mutant] = [each for each in MUTANTS if (each.case.name, each.change) == (case, change)]
    assert mutant.misbehaves(cpu(mutant.case.spec["pes"]))


@pytest.mark.parametrize("case", CORRECT, ids=case_name)
def test_a_correct_program_gives_its_values_under_late_delivery(case, cpu):
    for seed in SEEDS:
        options = {"delivery": "late", "seed": seed, "timeout": 60}
        case.assert_recorded_values(case.launch(cpu(case.spec["pes"]), options))
