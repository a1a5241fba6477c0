# `site`, for a source of JPEG files.
#   python train.py site_jpeg data.path=MY_CLEAN_IMAGES
base: site
init: jpeg
stego:
  method: [juniward, uerd, nsf5]
