"""The Parquet tables of an output: writing, reading, checking and exporting them."""
