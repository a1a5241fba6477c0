# The paper's network, with the recipe that learns fastest on a CPU: small crops, a high-pass
# start and a falling payload. docs/results.md has its error.
#   python train.py rednet data.path=DATA/xray stego.payload=0.4
steps: 2400
crop: 64
validate_every: 800
model:
  highpass: true
  # Dividing by each image's own spread hides how large one grey level is, and that is the signal.
  # With this epsilon the instance norm removes the mean and scales all images nearly alike.
  epsilon: 65025
stego:
  curriculum: [1.0, 0.7, 0.5]
  curriculum_share: 0.25
optimizer:
  learning_rate: 2e-3
  warmup: 0.05
  weight_decay: 0.02
  clip: 2
