# A small detector of our own design, which is not RED-Net.
#   python train.py rednet_lite data.path=DATA/xray stego.payload=0.4
steps: 1000
crop: 64
refit: true
validate_every: 250
model:
  name: rednet_lite
stego:
  curriculum: [0.7, 0.4]
  curriculum_share: 0.2
optimizer:
  learning_rate: 6e-3
  warmup: 0.03
  weight_decay: 0.02
  clip: 2
