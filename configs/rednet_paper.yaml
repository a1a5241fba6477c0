# The recipe of Chen et al. 2023: whole 256 px images and 400,000 steps, which needs a GPU.
#   python train.py rednet_paper data.path=DATA/xray
steps: 400000
crop: 256
validate_every: 5000
optimizer:
  name: adamax
  schedule: step
