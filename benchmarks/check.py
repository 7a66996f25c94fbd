"""What `check` finds, and how long it takes: python benchmarks/check.py"""

import json
import sys
import time
from pathlib import Path

sys.path.insert(0, str(Path(__file__).parent.parent / "tests"))

from grammar import judge
from hypothesis import HealthCheck, given, settings
from specimens import CONTEXT, FAULTY, SOUND
from support import CASES

from fcall import Tool
from fcall.testing import arguments, check


def rules_broken(tool, **options):
    try:
        check(tool, **options)
    except AssertionError as error:
        return [finding.rule for finding in error.findings]
    return []


def works_on(schema):
    tool, allows = Tool(lambda **values: None, params=schema), judge(schema)

    @settings(
        max_examples=25, derandomize=True, database=None, deadline=None, suppress_health_check=[HealthCheck.too_slow]
    )
    @given(arguments(tool))
    def holds(sent):
        assert allows(sent)
        assert tool.validate(sent) == sent

    holds()
    return True


def report(what, outcomes):
    start = time.process_time()
    outcomes = list(outcomes)
    print(f"{what}: {sum(outcomes)} of {len(outcomes)}, {time.process_time() - start:.1f} s of CPU")


if __name__ == "__main__":
    report("sound tools with no alarm, run=True", (not rules_broken(tool, run=True, context=CONTEXT) for tool in SOUND))
    report("sound tools with no alarm, run=False", (not rules_broken(tool) for tool in SOUND))
    report("planted faults found", (rules_broken(tool, run=True) == [rule] for tool, rule, *_ in FAULTY))
    if (path := CASES / "bfcl" / "calls.jsonl").exists():
        rows = map(json.loads, path.read_text("utf-8").splitlines())
        report("BFCL schemas on which 25 draws are valid", (works_on(row["tool"]["parameters"]) for row in rows))
    else:
        print("BFCL skipped: set FCALL_CASES to the folder of the public data sets")
