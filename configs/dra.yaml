# The default hiding model, for containers that are kept as lossless files.
#   python train.py dra data.path=DATA/photos
task: hiding
steps: 1500
batch_size: 4
validate_every: 500
log_every: 50
attacks: [clean, noise, mask, noise, salt_pepper]
data:
  resize: 256
model:
  name: dra
  psnr: 41.3
optimizer:
  learning_rate: 2e-3
  warmup: 0.03
  weight_decay: 0.01
  clip: 1
