# A U-Net for pictures, signals and clips, else an MLP.
name: auto
