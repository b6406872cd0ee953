"""How many mutants of the correct cases the checker flags, and which ones it calls clean."""

import sys
from itertools import groupby
from pathlib import Path

import nvshmem_lab as nl

sys.path.insert(0, str(Path(__file__).resolve().parents[1]))

from tests.cases.mutants import MUTANTS


def pes_of(mutant):
    return mutant.case.spec["pes"]


def main():
    flagged, changed = set(), set()
    for pes, mutants in groupby(sorted(MUTANTS, key=pes_of), key=pes_of):
        with nl.Pool(pes, "cpu") as pool:
            for mutant in mutants:
                if mutant.is_flagged(pool):
                    flagged.add(mutant.name)
                if mutant.misbehaves(pool):
                    changed.add(mutant.name)
    missed = changed - flagged
    clean = [mutant for mutant in MUTANTS if mutant.name not in flagged]
    counts = {
        "mutants": len(MUTANTS),
        "flagged": len(flagged),
        "changed values, or hung": len(changed),
        "changed and not flagged": len(missed),
        "clean": len(clean),
    }
    for name, count in counts.items():
        print(f"{name:<28}{count:>5}")
    for mutant in clean:
        print("MISSED" if mutant.name in missed else "clean ", mutant.name)
    return 1 if missed else 0


if __name__ == "__main__":
    sys.exit(main())
