# A U-Net for pictures, else an MLP.
name: auto
