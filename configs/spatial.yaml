# The shipped model `spatial`, which scans lossless files. benchmarks/general_set.py makes the folder.
#   python train.py spatial data.path=DATA/general
base: rednet_lite
init: xray
steps: 14000
batch_size: 24
validate_every: 14000
log_every: 200
containers: 0.2
refit_hidden: true
stego:
  method: [suniward, wow, hill, hugo, mipod, lsbm, lsbr]
  payload: [0.2, 0.4, 0.8]
  curriculum: []
