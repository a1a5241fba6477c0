# The invertible network on pixels, as in ISN.
#   python train.py isn data.path=DATA/photos
base: hinet
model:
  wavelet: false
