"""`relray train` as a Ray job, with the same arguments and exit status.

ray job submit --working-dir . -- python jobs/train.py relations s3://data s3://model
"""

import sys

from relray.cli import main

if __name__ == "__main__":
    main(["train", *sys.argv[1:]])
