# Your own folder of pictures or clips, with classes from subfolders and optional captions.
name: folder
_target_: fmrun.data.images.folder.read_folder
path: ???  # the folder
holdout: 0.1  # the fraction kept for evaluation, at most 10,000 examples
size: null  # a side or [height,width]; null keeps a shared size of up to 128 a side, else uses 64
channels: null  # 1 or 3; null is 1 if every picture is grey
skip_unreadable: false  # true names unreadable pictures and goes on without them
caption: null  # the captions' column in metadata.csv or .jsonl; null takes text, caption or prompt
frames: null  # read GIF and video files as clips of this many frames; null does so, with up to 16, if there are no pictures
stride: 1  # a clip takes every frame, every second one, and so on
