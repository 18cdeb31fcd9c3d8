# The dataset's labels.
name: class
_target_: fmrun.conditions.classes.Classes
dropout: 0.1  # how often training withholds the condition, which guidance needs
