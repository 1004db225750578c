"""`python -m tools.skipped REPORT`: how many tests of pytest's JUnit report were skipped, and why."""

import sys
from collections import Counter
from xml.etree import ElementTree


def summary(report: str) -> str:
    tree = ElementTree.parse(report)
    skips = [each for each in tree.iter("skipped") if each.get("type") != "pytest.xfail"]
    # A whole module that is skipped has its reason in the element's text.
    reasons = Counter(
        (each.text or "").rpartition("Skipped: ")[2].strip("')\"")
        if each.get("message") == "collection skipped"
        else each.get("message")
        for each in skips
    )
    lines = [f"{count:5}  {reason}" for reason, count in reasons.most_common()]
    return "\n".join(
        [f"Skipped {len(skips)} of {len(list(tree.iter('testcase')))} tests{':' if skips else '.'}", *lines]
    )


if __name__ == "__main__":
    print(summary(sys.argv[1]))
