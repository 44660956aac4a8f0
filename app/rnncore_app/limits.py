"""What one server allows. docs/classroom.md explains each limit."""

import os

from rnncore.backends._threads import core_count

MB = 2**20

# Set by `rnncore app --workers` and `--memory`. A worker is a process of about 200 MB.
WORKERS = int(os.environ.get("RNNCORE_WORKERS") or min(core_count(), 4))
MEMORY = int(os.environ.get("RNNCORE_MEMORY_MB") or 1000) * MB

SEATS = 4 * WORKERS  # runs that advance at once; more than the cores, since watched runs rest
SEATS_EACH = max(4, WORKERS)
TURN_SECONDS = 20.0  # in a seat, while others wait for one
QUEUE = 1000
QUEUE_EACH = 100

# At once, in the whole server. The rest wait in line.
READINGS = 2  # a large table takes several times its size to read
ANALYSES = 2
COMPARISONS = 1  # its timings need the machine to itself

JOBS_EACH = 12  # on the Train page
UPLOADS_EACH = 5
UPLOAD_BYTES_EACH = 250 * MB
RUN_BYTES = 500 * MB  # an uploaded run, unpacked: a million weights in a hundred snapshots fit

# How long after a visitor's last tab has gone.
STOP_AFTER = 30.0
PARK_AFTER = 60.0
FORGET_AFTER = 12 * 3600
PARKED_BYTES = 2000 * MB
