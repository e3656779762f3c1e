"""`relray run` as a Ray job, with the same arguments and exit status.

ray job submit --working-dir . -- python jobs/process.py s3://in s3://out
"""

import sys

from relray.cli import main

if __name__ == "__main__":
    main(["run", *sys.argv[1:]])
