# RED-Net against J-UNIWARD, on JPEG files or on bitmaps compressed at quality 75.
#   python train.py rednet_jpeg data.path=DATA/xray
base: rednet
steps: 4400
validate_every: 1100
stego:
  method: juniward
  curriculum: [1.5, 1.1, 0.8, 0.6, 0.5]
  curriculum_share: 0.5
