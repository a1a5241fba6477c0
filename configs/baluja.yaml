# Baluja's three networks, on the same task and with the same recipe as `dra_paper`.
#   python train.py baluja data.path=DATA/photos
base: dra_paper
model:
  name: baluja
  width: 50
