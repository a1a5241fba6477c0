# A narrow RED-Net against S-UNIWARD at 1 bpp, on pictures from the scikit-image and PyWavelets
# wheels. It is tested on pictures that it did not train on.
#   python train.py
base: rednet
steps: 700
batch_size: 32
crop: 32
validate_every: 175
log_every: 25
test: true
data:
  path: "samples:"
model:
  width: 0.25
stego:
  payload: 1.0
  curriculum: []
  draws: 2
optimizer:
  learning_rate: 5e-3
