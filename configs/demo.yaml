# A narrow RED-Net against S-UNIWARD at 1 bpp, on pictures from the scikit-image and PyWavelets
# wheels. It is tested on pictures that it did not train on. They come from many cameras and
# scanners, so they are enlarged by half first, which makes their noise alike.
#   python train.py
base: rednet
steps: 400
batch_size: 32
crop: 32
validate_every: 100
log_every: 20
test: true
data:
  path: "samples:"
  resize: 192
  resize_filter: bilinear
model:
  width: 0.25
stego:
  payload: 1.0
  curriculum: []
optimizer:
  learning_rate: 5e-3
