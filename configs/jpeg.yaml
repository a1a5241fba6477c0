# The shipped model `jpeg`, which scans JPEG files. docs/models.md describes the folder.
#   python train.py jpeg data.path=DATA/general
base: rednet_lite
steps: 12000
validate_every: 12000
log_every: 200
data:
  resize: 256
  resize_filter: [bicubic, bilinear, none]
  jpeg_quality: [70, 75, 75, 75, 75, 80, 85, 90, 95]
stego:
  method: [juniward, uerd, nsf5]
  payload: [0.4, 0.8]
  curriculum: []
