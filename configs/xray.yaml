# The shipped model `xray`: rednet_lite at its best on 256 px chest X-rays.
#   python train.py xray data.path=DATA/xray
base: rednet_lite
steps: 20000
crop: 96
validate_every: 5000
log_every: 200
stego:
  payload: [0.1, 0.2, 0.4]
  curriculum: [0.6]
  curriculum_share: 0.02
