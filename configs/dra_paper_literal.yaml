# The networks of Li et al. 2024 alone, on pixels, with its loss, its batch of 10 pairs and no
# attacks in training. Its Adam rate of 0.015 is lowered (see docs/hiding-paper.md). It needs a GPU.
#   python train.py dra_paper_literal data.path=DATA/photos
task: hiding
steps: 100000
batch_size: 20
validate_every: 1000
data:
  resize: 256
model:
  name: dra_paper
  width: 32
optimizer:
  name: adam
  learning_rate: 1e-3
  warmup: 0.02
  clip: 1
