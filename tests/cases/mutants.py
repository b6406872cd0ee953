"""Removes or weakens one fence, quiet, barrier, wait or scope of a correct case at a time."""

import re
from dataclasses import dataclass

import numpy as np

import nvshmem_lab as nl

from . import CLEAN_PROTOCOLS, CORRECT, Case, findings_of

SEEDS = range(3)
TIMEOUT = 5

REMOVED = "(void)0;"  # Still a statement, in case it is the body of an `if`.
ARGUMENTS = r"\((?:[^()]|\([^()]*\))*\)"
CONDITION = rf"\((?:[^()]|\((?:[^()]|{ARGUMENTS})*\))*\)"

# What is changed, the pattern, and its replacement.
RULES = [
    ("fence removed", r"\b(nvshmem_fence|__threadfence\w*)\(\);", REMOVED),
    ("fence removed", r'asm volatile\("fence\.[^"]*" ::: "memory"\);', REMOVED),
    ("quiet removed", r"\bnvshmem_quiet\(\);", REMOVED),
    ("quiet to fence", r"\bnvshmem_quiet\(", "nvshmem_fence("),
    ("barrier removed", r"\b(__syncthreads|__syncwarp|\w+\.sync)\(\);", REMOVED),
    ("barrier removed", rf"\bnvshmemx?_(barrier|sync|team_sync)\w*{ARGUMENTS};", REMOVED),
    ("barrier to sync", r"\b(nvshmemx?)_barrier_all", r"\1_sync_all"),
    ("block barrier to warp barrier", r"\b__syncthreads\(\);", "__syncwarp();"),
    ("wait removed", rf"(?<!= )\bnvshmem_\w+_wait_until(_all)?{ARGUMENTS};", REMOVED),
    ("wait removed", r'asm volatile\("cp\.async\.wait[^"]*" ::: "memory"\);', REMOVED),
    ("wait removed", rf"\bwhile {CONDITION}(;| \{{\}})", r"while (false)\1"),
    ("wait lowered", r"(_wait_until\([^;]*NVSHMEM_CMP_GE, [^;]*)\);", r"\1 - 1);"),
    ("wait lowered", r"(_wait_until\([^;]*)NVSHMEM_CMP_GT", r"\1NVSHMEM_CMP_GE"),
    ("scope narrowed", r"\b__threadfence_system\(", "__threadfence("),
    ("scope narrowed", r"\b__threadfence\(", "__threadfence_block("),
    ("scope narrowed", r"\b(atomic[A-Z][A-Za-z]*)_system\(", r"\1("),
    ("scope narrowed", r"\b(atomic[A-Z][A-Za-z]*)\(", r"\1_block("),
    ("scope narrowed", r"\.sys\b", ".gpu"),
    ("scope narrowed", r"\.gpu\b", ".cta"),
    ("scope narrowed", r"\bthread_scope_system\b", "thread_scope_device"),
    ("scope narrowed", r"\bthread_scope_device\b", "thread_scope_block"),
    ("order relaxed", r"\b(ld|st)\.(acquire|release)\b", r"\1.relaxed"),
    ("order relaxed", r"\bmemory_order_(acquire|release|acq_rel)\b", "memory_order_relaxed"),
]


@dataclass
class Mutant:
    case: Case
    change: str
    line: int
    column: int
    text: str

    @property
    def name(self):
        return f"{self.case.name}:{self.line}:{self.column} {self.change}"

    def launch(self, pool, **options):
        return self.case.launch(pool, {"timeout": TIMEOUT, **options}, text=self.text)

    def is_flagged(self, pool):
        """Whether one check, with the default seed, finds anything."""
        return bool(findings_of(lambda: self.launch(pool, check=True, timeout=60)))

    def misbehaves(self, pool):
        """Whether some schedule changes the case's values, or hangs or faults."""
        usual = self.case.values(self.case.launch(pool))
        schedules = [{}] + [{"delivery": "late", "seed": seed} for seed in SEEDS]
        schedules += [{"check": True, "seed": seed, "timeout": 60} for seed in SEEDS]
        for options in schedules:
            try:
                values = self.case.values(self.launch(pool, **options))
            except nl.KernelFault as fault:
                # Only a run that went wrong counts here, and not the checker's opinion of it.
                if not options.get("check") or fault.kind == "deadlock":
                    return True
            except nl.LaunchTimeout:
                return True
            else:
                if not self._same(values, usual):
                    return True
        return False

    def _same(self, values, usual):
        rtol = self.case.spec.get("rtol")
        if rtol:
            return all(np.allclose(values[name], usual[name], rtol, 0) for name in usual)
        return all(values[name].tobytes() == usual[name].tobytes() for name in usual)


def mutants_of(case):
    text = case.source.read_text()
    for change, pattern, replacement in RULES:
        for match in re.finditer(pattern, text):
            before, after = text[: match.start()], text[match.end() :]
            start_of_line = before.rpartition("\n")[2]
            if "//" not in start_of_line:
                mutated = before + match.expand(replacement) + after
                yield Mutant(case, change, before.count("\n") + 1, len(start_of_line) + 1, mutated)


MUTANTS = [mutant for case in CORRECT + CLEAN_PROTOCOLS for mutant in mutants_of(case)]
