# The networks of Li et al. 2024, correcting a fixed linear path.
# The shipped weights are this run's at step 4,500.
#   python train.py dra_paper data.path=DATA/photos
task: hiding
steps: 7000
batch_size: 8
crop: 96
validate_every: 500
log_every: 70
attacks: [noise, clean, noise, salt_pepper, clean, noise, mask]
data:
  resize: 256
model:
  name: dra_paper
  linear_path: true
  width: 32
  psnr: 41.1
optimizer:
  learning_rate: 1.5e-3
  warmup: 0.02
  weight_decay: 0.01
  clip: 1
