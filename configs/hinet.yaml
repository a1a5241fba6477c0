# The invertible network on Haar bands, as in HiNet. At a higher rate it diverges.
#   python train.py hinet data.path=DATA/photos
base: dra_paper_literal
model:
  name: invertible
  width: 32
  blocks: 16
optimizer:
  learning_rate: 1e-4
