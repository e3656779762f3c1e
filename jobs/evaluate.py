"""`relray eval` as a Ray job, with the same arguments and exit status.

ray job submit --working-dir . -- python jobs/evaluate.py relations s3://data
"""

import sys

from relray.cli import main

if __name__ == "__main__":
    main(["eval", *sys.argv[1:]])
