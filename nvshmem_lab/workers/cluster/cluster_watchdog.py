"""A process that stops a cluster which the notebook started, if the notebook dies first.

ipyparallel stops a cluster at an orderly exit, but a killed process leaves all of it running.
"""

from __future__ import annotations

import sys
import time

STOPPED = "stopped"
_GRACE_SECONDS = 1  # for the engines to end their workers safely


def main(cluster_file: str) -> None:
    if sys.stdin.read(len(STOPPED)) != STOPPED:
        time.sleep(_GRACE_SECONDS)
        import ipyparallel

        ipyparallel.Cluster.from_file(cluster_file).stop_cluster_sync()


if __name__ == "__main__":
    main(sys.argv[1])
