# The dataset's labels.
name: class
dropout: 0.1  # how often training withholds the condition, which guidance needs
