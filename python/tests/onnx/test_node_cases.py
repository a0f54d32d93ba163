import collections

import pytest
from node_cases import numeric_cases, outcome, sample


def test_most_pass_and_the_rest_are_refused_by_name_or_listed():
    verdicts = collections.defaultdict(list)
    for case in numeric_cases():
        verdict, why = outcome(case, "reference")
        verdicts[verdict].append((case.name, why))
    assert verdicts["wrong"] == []
    assert len(verdicts["passed"]) >= 0.9 * len(numeric_cases())
    assert len(verdicts["listed"]) <= 0.01 * len(numeric_cases())


@pytest.mark.parametrize(("backend", "count"), [("simulator", 100), ("opencl", 25)])
def test_a_sample_on_the_other_backends(backend, count):
    outcomes = {case.name: outcome(case, backend) for case in sample(count, seed=1)}
    assert {name: why for name, (verdict, why) in outcomes.items() if verdict == "wrong"} == {}
