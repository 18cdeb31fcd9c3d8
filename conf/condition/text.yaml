# The dataset's captions, through a frozen encoder.
name: text
dropout: 0.1  # how often training withholds the condition, which guidance needs
encoder: google-t5/t5-small  # a Hugging Face name or a folder
max_tokens: 128
truncate: false  # cut longer text rather than refuse it
