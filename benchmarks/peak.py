"""Run a command, and print its peak memory in MB. A child inherits its parent's peak, so the parent must be small."""

import resource
import subprocess
import sys

status = subprocess.call(sys.argv[1:])
print(resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss / (1e6 if sys.platform == "darwin" else 1e6 / 1024))
sys.exit(status)
