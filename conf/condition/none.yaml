# Unconditional.
name: none
