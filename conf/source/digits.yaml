# 1,797 handwritten digits of 8x8 pixels, with no download.
name: digits
_target_: fmrun.data.builtin.public.digits
