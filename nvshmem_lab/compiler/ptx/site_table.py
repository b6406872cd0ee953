"""The quick build's table of sites, kept behind the end of its cubin, where no loader looks.

The wrappers report by site number, so a cubin that is written to a file needs the table with it.
"""

from __future__ import annotations

import json

from ..toolchain.release import fingerprint
from .sites import Site, Sites

_MARK = b"\0nvlab sites\0"


def with_site_table(cubin: bytes, sites: Sites) -> bytes:
    if not sites.calls:
        return cubin
    note = [fingerprint(), sites.calls, sorted(sites.waiting), sorted(sites.exchanging)]
    return cubin + _MARK + json.dumps(note).encode()


def read_site_table(cubin: bytes) -> Sites | None:
    """The sites that a cubin carries.

    None if it is missing, damaged, or from a release whose wrappers may differ.
    """
    try:
        release, calls, waiting, exchanging = json.loads(cubin.rpartition(_MARK)[2])
        sites = Sites(tuple(Site(*call) for call in calls), *map(frozenset, (waiting, exchanging)))
    except (ValueError, TypeError):
        return None
    return sites if release == fingerprint() else None
