# Baluja's three networks, on the same task and with the same recipe as `dra_paper_literal`.
#   python train.py baluja data.path=DATA/photos
base: dra_paper_literal
model:
  name: baluja
  width: 50
