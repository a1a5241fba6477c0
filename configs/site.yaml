# Adapts a shipped model to your own clean, lossless images (DICOM of 8 to 16 bits included),
# calibrates it, and prints the error to expect. Give it 300 images or more.
#   python train.py site data.path=MY_CLEAN_IMAGES
base: rednet_lite
init: xray
steps: 4000
validate_every: 2000
test: true
data:
  min_val: 110
stego:
  curriculum: [0.8, 0.6]
  curriculum_share: 0.3
optimizer:
  learning_rate: 2e-3
