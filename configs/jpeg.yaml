# The shipped model `jpeg`, which scans JPEG files. benchmarks/general_set.py makes the folder.
#   python train.py jpeg data.path=DATA/general
base: rednet_lite
steps: 26000
validate_every: 26000
log_every: 200
refit_hidden: true
model:
  heads: 3
data:
  jpeg_quality: [70, 75, 75, 75, 75, 75, 75, 80, 85, 90, 95]
stego:
  method: [juniward, uerd, nsf5]
  payload: [0.4, 0.8]
  curriculum: [1.2, 0.8]
  curriculum_share: 0.15
