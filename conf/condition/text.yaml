# The dataset's captions, through a frozen encoder.
name: text
_target_: fmrun.conditions.text.Text
dropout: 0.1  # how often training withholds the condition, which guidance needs
encoder: google-t5/t5-small  # a Hugging Face name or a folder
max_tokens: 128  # in a caption or a prompt
truncate: false  # cut longer text rather than refuse it
