# The shipped model `spatial`, which scans lossless files. docs/models.md describes the folder.
#   python train.py spatial init=xray data.path=DATA/general
base: rednet_lite
steps: 9000
batch_size: 24
validate_every: 9000
log_every: 200
containers: 0.1
data:
  resize: 256
  resize_filter: [bicubic, bilinear, lanczos, none]
stego:
  method: [suniward, wow, hill, hugo, mipod, lsbm, lsbr]
  payload: [0.2, 0.4, 0.8]
  curriculum: []
