# Files in the run folder only.
name: csv
