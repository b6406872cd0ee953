"""The script that mpiexec starts as each rank; see mpi.py. It needs only the standard library."""

import json
import os
import socket
import sys
import time

_RANK_VARIABLES = ("OMPI_COMM_WORLD_RANK", "PMIX_RANK", "PMI_RANK")
_CONNECT_SECONDS = 60


def main(token: str) -> None:
    rank = next(os.environ[name] for name in _RANK_VARIABLES if name in os.environ)
    deadline = time.monotonic() + _CONNECT_SECONDS
    with socket.socket(socket.AF_UNIX) as worker:
        while worker.connect_ex(f"\0{token}-{rank}"):  # another PE's worker may be later
            if time.monotonic() > deadline:
                sys.exit(f"PE {rank} of the pool is not on {socket.gethostname()}")
            time.sleep(0.01)
        descriptors = [int(os.environ["PMI_FD"])] if "PMI_FD" in os.environ else []
        socket.send_fds(worker, [b"\0"], descriptors)
        worker.sendall(json.dumps(dict(os.environ)).encode() + b"\n")
        worker.recv(1)


if __name__ == "__main__":
    main(sys.argv[1])
