"""Every benchmark of builds in turn. With --large, also those on 100 million edges, which need 15 GB of disk.

usage: python benchmarks/all_builds.py FOLDER [--large]
"""

import subprocess
import sys

from measure import HERE

USUAL = ["small.py", "build.py --runs 3", "tables.py --runs 3"]
LARGE = ["build.py --edges 100000000 --runs 1", "incremental.py table --edges 100000000"]

if __name__ == "__main__":
    for line in USUAL + LARGE * ("--large" in sys.argv):
        print(f"\n{line}", flush=True)
        script, *arguments = line.split()
        subprocess.run([sys.executable, HERE / script, sys.argv[1], *arguments], check=True)
