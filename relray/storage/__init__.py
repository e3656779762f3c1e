"""Bytes on local disks and in S3: where they are, how they are listed, read and written."""
