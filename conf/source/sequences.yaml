# Your own text file with a sequence of characters on each line and any class after a tab, or a FASTA file.
name: sequences
_target_: fmrun.data.sequences.read_sequences
path: ???  # the file
holdout: 0.1  # the fraction kept for evaluation, at most 10,000 examples
longest: null  # leave out sequences of more characters than this, since all are padded to the longest
